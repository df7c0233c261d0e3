"""Run a frozen encoder once, so that training the kernel above it never runs it again."""

import dataclasses

from jshort._jax import compiled, detached
from jshort.kernels.base import Kernel
from jshort.kernels.features import FeatureMap
from jshort.learning.objective import HeldOut
from jshort.ridge.model import Model
from jshort.ridge.problem import Problem
from jshort.ridge.task import Task
from jshort.subspaces.base import Union


def has_frozen_encoder(kernel: Kernel) -> bool:
    return isinstance(kernel, FeatureMap) and not kernel.trainable


@compiled()
def encode_once(task: Task, held_out: tuple[HeldOut, ...]) -> tuple[Task, tuple[HeldOut, ...]]:
    """The same job on features, under the feature map's base kernel."""
    kernel = task.kernel
    assert isinstance(kernel, FeatureMap)
    encode = lambda x: kernel.features(x, task.dtype)  # noqa: E731
    subspace = Union(tuple(part.through(encode) for part in task.subspace.parts))
    rows = tuple(dataclasses.replace(rows, x=encode(rows.x)) for rows in held_out)
    return task.replace(
        kernel=kernel.base,
        x=encode(task.x),
        subspace=subspace,
        solver=task.solver and task.solver.through(encode),
    ), rows


def restore(task: Task, problem: Problem, model: Model) -> tuple[Problem, Model]:
    """Make what was learned on features take the original inputs."""
    task = detached(task)
    kernel = task.kernel.replace(base=problem.task.kernel)
    outer = {"kernel": kernel, "row_shape": task.x.shape[1:]}
    reduction = dataclasses.replace(
        problem.reduction,
        functions=problem.reduction.functions.replace(**outer),
        coordinates=problem.reduction.coordinates.replace(**outer),
    )
    return (
        Problem(task.replace(kernel=kernel, ridge=problem.task.ridge), reduction),
        dataclasses.replace(model, function=model.function.replace(**outer)),
    )
