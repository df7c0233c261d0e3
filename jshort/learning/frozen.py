"""Run a frozen encoder once, so that no later step or ridge runs it again."""

import dataclasses

from jshort._jax import compiled, detached
from jshort.kernels.base import Kernel
from jshort.kernels.features import FeatureMap
from jshort.learning.job import Job
from jshort.learning.judges import LeftOut
from jshort.ridge.model import Model
from jshort.ridge.problem import Problem
from jshort.ridge.task import Task
from jshort.subspaces.base import Union


def has_encoder(kernel: Kernel, training: bool = False) -> bool:
    """Whether the kernel starts with an encoder that stays as it is, even in `training` it."""
    return isinstance(kernel, FeatureMap) and not (training and kernel.trainable)


@compiled()
def encode_once(job: Job) -> Job:
    """The same job on features, under the feature map's base kernel."""
    task, kernel = job.task, job.task.kernel
    assert isinstance(kernel, FeatureMap)
    encode = lambda x: kernel.features(x, task.dtype)  # noqa: E731
    task = task.replace(
        kernel=kernel.base,
        x=encode(task.x),
        subspace=Union(tuple(part.through(encode) for part in task.subspace.parts)),
        solver=task.solver and task.solver.through(encode),
    )
    x = task.x if job.judge is LeftOut else encode(job.rows.x)
    stop = job.stop and dataclasses.replace(job.stop, x=encode(job.stop.x))
    return job.replace(task=task, rows=dataclasses.replace(job.rows, x=x), stop=stop)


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
