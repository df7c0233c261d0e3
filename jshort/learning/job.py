"""The checked arguments of `learn`."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
from jax import Array

from jshort._pytree import pytree, static
from jshort.kernels.base import Kernel
from jshort.learning.held_out import HeldOut
from jshort.learning.judges import MOST_LEFT_OUT, Apart, Judge, LeftOut
from jshort.learning.removal import Keep, Removal
from jshort.ridge.method import Method
from jshort.solvers.data import Data
from jshort.subspaces.base import Subspace

REMOVING = frozenset({"strengths", "effects"})
REFITTING = frozenset({"directions", "ridge", "kernel"})
"""Training any of these changes the large solve."""
TRAINABLE = ("strengths", "effects", "directions", "ridge", "kernel")


@pytree
class Job:
    method: Method
    data: Data
    ridge: Array
    rows: HeldOut
    """The validation rows or, under `LeftOut`, the training rows."""
    stop: HeldOut | None
    """The rows that rank iterates, if others do."""
    removal: Removal | Keep
    """What is removed, unless that is trained."""
    judge: type[Judge] = static()
    train: frozenset[str] = static()
    search: bool = static()
    """Whether the ridge is chosen before the descent."""

    @property
    def cautious(self) -> bool:
        """Whether a prior holds the settings back. If not, the loss alone is descended."""
        return self.search or self.judge is not Apart

    @property
    def judged(self) -> HeldOut:
        return self.rows.at_most(MOST_LEFT_OUT) if self.judge is LeftOut else self.rows

    def replace(self, **changes: Any) -> "Job":
        return dataclasses.replace(self, **changes)

    def take(self, rows: Any) -> "Job":
        """The same job on some of the training rows."""
        judged = self.rows.take(rows) if self.judge is LeftOut else self.rows
        return self.replace(data=self.data.take(rows), rows=judged)


def checked_train(train: str | Iterable[str], kernel: Kernel, keep: Any) -> frozenset[str]:
    names = frozenset([train] if isinstance(train, str) else train)
    if not names <= set(TRAINABLE):
        raise ValueError(f"train takes one or more of {', '.join(TRAINABLE)}; got {sorted(names)}")
    if keep is not None and names & REMOVING:
        raise ValueError(
            "keep fixes the removal, so it cannot go with training strengths or effects"
        )
    if "kernel" in names and not jax.tree.leaves(kernel.parameters(float)):
        raise ValueError(
            "train includes 'kernel', but this kernel has nothing to train. A plain function "
            "hides its weights: pass a module, or jax.tree_util.Partial(function, weights)"
        )
    return names


def check_unlabelled(subspace: Subspace, train: frozenset[str]) -> None:
    """Without validation rows, only graded pairs say what a prediction should ignore."""
    if not all(part.graded for part in subspace.parts):
        raise ValueError(
            "without validation rows there is nothing to learn about this subspace: the training "
            "rows share the nuisance, and so reward keeping it. Pass validation=(x, y), rows from "
            "after the shift, or describe the shift by subspaces.pairs(x, x_moved) with no rank"
        )
    if train & {"strengths", "effects", "directions"} != {"strengths"}:
        raise ValueError(
            "without validation rows, train must include 'strengths', and cannot include "
            "'effects' or 'directions'"
        )
