"""Take a nuisance out of a kernel or neural model gradually, and learn how much to remove."""

import lazy_loader

# Names load when first used, from the list in __init__.pyi, so that `jshort --help` skips JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # pyright: ignore
