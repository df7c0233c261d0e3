"""Workarounds for JAX 0.10. Both can go when the least JAX that we support is 0.11."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax

P = ParamSpec("P")
T = TypeVar("T")

FASTER_COMPILATION = (
    {"xla_cpu_use_fusion_emitters": False} if jax.__version__.startswith("0.10.") else {}
)
"""The earlier CPU code generator, which is a third faster. Later versions no longer have it."""


def keeping_rule(fn: Callable[P, T]) -> Callable[P, T]:
    """For a derivative rule's call to its own function.

    Differentiating a scan inlines that call, and second derivatives silently lose the rule. The
    same pass unwraps one checkpoint, and leaves the inside of the next alone.
    """
    return jax.checkpoint(jax.checkpoint(fn))
