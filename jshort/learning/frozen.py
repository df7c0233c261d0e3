"""Run a frozen encoder once, so that no later step or ridge runs it again."""

import dataclasses

from jshort._jax import compiled
from jshort.kernels.features import FeatureMap
from jshort.learning.job import REMOVING, Job
from jshort.learning.judges import Apart, LeftOut
from jshort.subspaces.base import Union


def would_repeat(job: Job) -> bool:
    """Whether the kernel starts with a fixed encoder that this job would run more than once."""
    kernel = job.method.kernel
    if job.judge is Apart and not job.search and job.train <= REMOVING:
        return False
    return isinstance(kernel, FeatureMap) and not ("kernel" in job.train and kernel.trainable)


@compiled()
def encode_once(job: Job) -> Job:
    """The same job on features, under the feature map's base kernel."""
    method, data, kernel = job.method, job.data, job.method.kernel
    assert isinstance(kernel, FeatureMap)
    encode = lambda x: kernel.features(x, data.dtype)  # noqa: E731
    subspace = Union(tuple(part.through(encode) for part in data.subspace.parts))
    data = data.replace(x=encode(data.x), subspace=subspace)
    method = method.replace(
        kernel=kernel.base, solver=method.solver and method.solver.through(encode)
    )
    rows = dataclasses.replace(job.rows, x=data.x if job.judge is LeftOut else encode(job.rows.x))
    stop = job.stop and dataclasses.replace(job.stop, x=encode(job.stop.x))
    return job.replace(method=method, data=data, rows=rows, stop=stop)
