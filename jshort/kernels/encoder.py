"""Any callable as a pytree of arrays, with its weights told apart from its other state.

Flax and Equinox are looked up among the modules already imported: whoever passes one of their
networks has imported them, and nobody else needs them.
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jshort._jax import pytree, static

WEIGHT, STATE, CONSTANT = range(3)


@pytree
class Encoder:
    """A function, a `jax.tree_util.Partial`, or a Flax NNX or Equinox module, taken apart."""

    weights: list[Array]
    state: list[Array]
    constants: tuple[Any, ...] = static()
    roles: tuple[int, ...] = static()
    structure: Any = static()

    @classmethod
    def of(cls, fn: Any) -> "Encoder":
        leaves, structure = jax.tree.flatten(fn)
        roles = tuple(_roles(fn))
        weights, state, constants = (
            [leaf for leaf, role in zip(leaves, roles, strict=True) if role == wanted]
            for wanted in (WEIGHT, STATE, CONSTANT)
        )
        return cls(weights, state, tuple(constants), roles, structure)

    @property
    def module(self) -> Any:
        """The callable as it was given, with the current weights."""
        state = [jax.lax.stop_gradient(leaf) for leaf in self.state]
        sources = [iter(self.weights), iter(state), iter(self.constants)]
        return self.structure.unflatten([next(sources[role]) for role in self.roles])

    def __call__(self, *inputs: Array) -> Array:
        """Run in inference mode. A kernel must depend on its two rows, not on a batch or a key."""
        fn = self.module
        for node in jax.tree.leaves(fn, is_leaf=lambda node: _is(node, "flax.nnx", "Module")):
            if _is(node, "flax.nnx", "Module"):
                node.eval()
        if "equinox" in sys.modules:
            fn = sys.modules["equinox"].nn.inference_mode(fn)
        return fn(*inputs)


def _is(node: Any, module: str, *names: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and isinstance(node, tuple(getattr(library, n) for n in names))


def _roles(node: Any, trainable: bool = True, in_module: bool = False) -> list[int]:
    """The role of each leaf under `node`, in the order of `jax.tree.leaves`."""
    if jax.tree_util.all_leaves([node]):
        # A module's Python floats are settings, such as a dropout rate. Elsewhere they are numbers.
        if isinstance(node, jax.Array | np.ndarray | np.generic):
            return [WEIGHT if trainable and jnp.issubdtype(node.dtype, jnp.floating) else STATE]
        return [WEIGHT if isinstance(node, float) and trainable and not in_module else CONSTANT]
    in_module |= _is(node, "equinox", "Module") or _is(node, "flax.nnx", "Module")
    if _is(node, "flax.nnx", "Variable"):
        trainable &= _is(node, "flax.nnx", "Param")
    trainable &= not _is(node, "equinox.nn", "State", "StateIndex")
    children, _ = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
    return [
        role
        for path, child in children
        for role in _roles(child, trainable and "batch_stats" not in str(path[0]), in_module)
    ]
