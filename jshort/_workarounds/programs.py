"""Hold compiled functions, and let them go before they crash the process.

On a CPU each program takes up to hundreds of memory mappings, and Linux allows a process 65,530 by
default. JAX keeps a program for every shape, so a hundred shapes of table would use them up.
This can go when XLA packs its programs into fewer mappings, or JAX evicts them by itself.
"""

import functools
import gc
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

LIMIT = Path("/proc/sys/vm/max_map_count")
EVERY = 8
"""Traces between two counts of the mappings, each of which takes milliseconds."""

held: dict[Any, Callable] = {}
"""The only references to our jitted functions. JAX frees their programs along with them."""

_traces = itertools.count(1)
_others = 0
"""The mappings that were left after the last release, which are not ours to free."""


def making_room(fn: Callable) -> Callable:
    """For a function that runs only when it is traced, and so just before a compilation."""

    @functools.wraps(fn)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if next(_traces) % EVERY == 0 and LIMIT.exists():
            _release_if_half_full()
        return fn(*args, **kwargs)

    return wrapped


def mappings() -> int:
    return Path("/proc/self/maps").read_bytes().count(b"\n")


def _release_if_half_full() -> None:
    global _others
    if mappings() > (_others + int(LIMIT.read_text())) / 2:
        held.clear()
        gc.collect()
        _others = mappings()
