"""Any callable as a pytree of arrays, with its weights told apart from its other state.

Flax and Equinox are looked up among the modules already imported: whoever passes one of their
networks has imported them, and nobody else needs them.
"""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial, all_leaves

from jshort._jax import detached
from jshort._pytree import pytree, static

WEIGHT, STATE, CONSTANT = range(3)


@pytree
class UserFunction:
    """A function, a `jax.tree_util.Partial`, or a Flax NNX or Equinox module, taken apart."""

    weights: list[Array]
    state: list[Array]
    token: object = static()
    """New for each wrapper of a plain function, which may read numbers that have since changed.

    So no program that was compiled for an earlier wrapper can answer for this one.
    """
    constants: tuple[Any, ...] = static()
    roles: tuple[int, ...] = static()
    structure: Any = static()
    classes: tuple[type, ...] = static()
    """Those in the structure, which JAX ignores when it compares two dataclasses."""

    @classmethod
    def of(cls, fn: Any) -> "UserFunction":
        if inspect.ismethod(fn) and (_is_flax(fn.__self__) or not all_leaves([fn.__self__])):
            fn = Partial(fn.__func__, fn.__self__)
        fn = _map_nodes(_Graph.of, _is_flax, fn)
        leaves, structure = jax.tree.flatten(fn)
        roles = tuple(_roles(fn))
        weights, state, constants = (
            [leaf for leaf, role in zip(leaves, roles, strict=True) if role == wanted]
            for wanted in (WEIGHT, STATE, CONSTANT)
        )
        token = object() if all_leaves([fn]) else None
        arrays = detached((weights, state))
        return cls(*arrays, token, tuple(constants), roles, structure, _classes(structure))

    @property
    def module(self) -> Any:
        """The callable with the current weights, in inference mode.

        A kernel must depend on its two rows alone, not on a batch or a key.
        """
        state = [jax.lax.stop_gradient(leaf) for leaf in self.state]
        sources = [iter(self.weights), iter(state), iter(self.constants)]
        fn = self.structure.unflatten([next(sources[role]) for role in self.roles])
        if "equinox" in sys.modules:
            fn = sys.modules["equinox"].nn.inference_mode(fn)
        fn = _map_nodes(_Graph.merged, lambda node: isinstance(node, _Graph), fn)
        for node in jax.tree.leaves(fn, is_leaf=_is_flax):
            if _is_flax(node):
                node.eval()
        return fn

    def __call__(self, *inputs: Array) -> Array:
        return self.module(*inputs)


def functions_in(tree: Any) -> list[UserFunction]:
    leaves = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, UserFunction))
    return [leaf for leaf in leaves if isinstance(leaf, UserFunction)]


@pytree
class _Graph:
    """A Flax NNX module, split. Flattening it as a tree would untie the weights that it shares."""

    params: Any
    rest: Any
    definition: Any = static()

    @classmethod
    def of(cls, module: Any) -> "_Graph":
        nnx = sys.modules["flax.nnx"]
        definition, params, rest = nnx.split(module, nnx.Param, ...)
        return cls(params, rest, definition)

    def merged(self) -> Any:
        return sys.modules["flax.nnx"].merge(self.definition, self.params, self.rest)


def _classes(structure: Any) -> tuple[type, ...]:
    own = (structure.node_data() or ())[:1]
    return own + tuple(kind for child in structure.children() for kind in _classes(child))


def _map_nodes(fn: Callable[[Any], Any], chosen: Callable[[Any], bool], tree: Any) -> Any:
    return jax.tree.map(lambda node: fn(node) if chosen(node) else node, tree, is_leaf=chosen)


def _is_flax(node: Any) -> bool:
    return _is(node, "flax.nnx", "Module")


def _is(node: Any, module: str, *names: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and isinstance(node, tuple(getattr(library, n) for n in names))


def _roles(node: Any, trainable: bool = True, in_module: bool = False) -> list[int]:
    """The role of each leaf under `node`, in the order of `jax.tree.leaves`."""
    if all_leaves([node]):
        # A module's Python floats are settings, such as a dropout rate. Elsewhere they are numbers.
        if isinstance(node, jax.Array | np.ndarray | np.generic):
            return [WEIGHT if trainable and jnp.issubdtype(node.dtype, jnp.floating) else STATE]
        return [WEIGHT if isinstance(node, float) and trainable and not in_module else CONSTANT]
    if isinstance(node, _Graph):
        return _roles(node.params, trainable, True) + _roles(node.rest, False, True)
    in_module |= _is(node, "equinox", "Module")
    if _is(node, "flax.nnx", "Variable"):
        trainable &= _is(node, "flax.nnx", "Param")
    trainable &= not _is(node, "equinox.nn", "State", "StateIndex")
    children, _ = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
    return [
        role
        for path, child in children
        for role in _roles(child, trainable and "batch_stats" not in str(path[0]), in_module)
    ]
