"""`summarize`: one pass over batches of rows, on any number of devices and hosts."""

import contextlib
import dataclasses
import functools
import hashlib
import operator
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, PartitionSpec

from jshort import _checks as check
from jshort._blocks import stand_ins
from jshort._jax import compiled, in_transform, is_traced, on_cpu, on_host, own_mesh
from jshort._progress import Progress, reporting
from jshort.kernels.base import Kernel
from jshort.kernels.standard import Linear
from jshort.ridge.method import Method
from jshort.solvers.base import Solver
from jshort.solvers.data import Data
from jshort.solvers.moments import Moments
from jshort.solvers.nystrom import Landmarks, Nystrom
from jshort.solvers.primal import Features
from jshort.spaces.limits import FEATURES, check_dense
from jshort.streaming.statistics import Statistics, fingerprint, merged
from jshort.subspaces.base import Subspace
from jshort.subspaces.levels import (
    conversion,
    level_names,
    outline,
    scales,
    united,
    without_stale_scales,
)

SIZES = (2**8, 2**11, 2**15)
"""Batches are cut and padded to these sizes, so that their own do not each compile."""


@dataclasses.dataclass(frozen=True)
class Batches:
    """Arrays as batches for `summarize`. Memory-mapped ones are read a batch at a time."""

    x: Any
    y: Any
    subspace: Subspace | None
    sample_weight: Any = None
    size: int = SIZES[-1]

    def __len__(self) -> int:
        return -(-len(self.x) // check.count("size", self.size))

    def __iter__(self) -> Iterator[tuple]:
        check.same_length(x=self.x, y=self.y, sample_weight=self.sample_weight)
        for part in () if self.subspace is None else self.subspace.parts:
            part.validate(self.x)
        for i in range(len(self)):
            rows = slice(i * self.size, (i + 1) * self.size)
            subspace = None if self.subspace is None else self.subspace.take(rows)
            weights = None if self.sample_weight is None else self.sample_weight[rows]
            yield self.x[rows], self.y[rows], subspace, weights


def summarize(
    kernel: Kernel,
    batches: Iterable[tuple],
    solver: Nystrom | None = None,
    mesh: Mesh | None = None,
    progress: Progress = False,
) -> Statistics:
    """Reduce batches of rows to statistics from which `Statistics.prepare` makes the problem.

    Args:
        kernel: One with explicit features, unless `solver` is given.
        batches: `Batches`, or any iterable of `(x, y, subspace)` or `(x, y, subspace, weights)`.
            Each subspace describes its own batch, and batches may differ in their groups.
        solver: A `solvers.Nystrom`. It must hold the landmarks themselves unless `batches` is a
            `Batches` in a single process, since no other source can be sampled in advance.
        mesh: Spread each batch over this process's devices in the mesh. If it spans several
            processes, each must call this on its own rows, and each gets the sum.
        progress: True for a bar, or a function of the batches done and the total, if it is known.
    """
    if not isinstance(batches, Iterable):
        raise ValueError(f"batches must be iterable, such as a generator; got {batches!r}")
    shared = mesh is not None and mesh.is_multi_process
    if (
        mesh
        and shared
        and (spanned := len({d.process_index for d in mesh.devices.flat})) < jax.process_count()
    ):
        raise ValueError(
            f"the mesh spans {spanned} of the {jax.process_count()} processes. It must span all of "
            "them, or this one alone"
        )
    solver = _with_points(kernel, solver, None if shared else batches)
    local = None if mesh is None else Mesh(np.array(mesh.local_devices), ("rows",))
    total, count = None, len(batches) if isinstance(batches, Sized) else None
    with reporting(progress, "Reading rows") as report, own_mesh(mesh):
        for i, batch in enumerate(batches):
            place = total and check.naming(f"in batch {i}, after {total.rows:,} rows")
            with place or contextlib.nullcontext():
                # XLA reads the batch in place, and a loader may refill the same arrays.
                total = jax.block_until_ready(_with_batch(total, kernel, solver, batch, local))
            report(i + 1, count)
    if total is None:
        raise ValueError("batches has no rows")
    if in_transform(total):
        total = dataclasses.replace(total, subspace=without_stale_scales(total.subspace))
    elif mesh is not None:
        total = on_host(total)  # so that later work is not tied to the mesh
    return _over_processes(total) if shared else total


def _with_points(kernel: Kernel, solver: Solver | None, source: Any) -> Nystrom | None:
    if not isinstance(solver, Nystrom):
        if solver is not None or not getattr(kernel, "explicit", True):
            raise ValueError("batches need explicit features, or solver=solvers.Nystrom(landmarks)")
        return None
    if solver.landmarks is not None:
        return solver
    if not isinstance(source, Batches):
        raise ValueError(
            "give solvers.Nystrom the landmarks as points, such as a random sample of all the rows"
        )
    solver.validate(source.x)
    rows, weights = np.arange(len(source.x)), source.sample_weight
    if weights is not None:
        check.same_length(x=rows, sample_weight=weights)
        rows = stand_ins(np.asarray(check.weights(weights)) > 0)
    return Nystrom(np.asarray(source.x[np.asarray(solver.points(rows))]))


def _with_batch(
    total: Statistics | None, kernel: Kernel, solver: Nystrom | None, batch: Any, mesh: Mesh | None
) -> Statistics | None:
    if not isinstance(batch, tuple | list) or len(batch) not in (3, 4):
        raise ValueError("a batch must be (x, y, subspace) or (x, y, subspace, weights)")
    x, y, subspace, weights = batch if len(batch) == 4 else [*batch, None]
    if not len(x) or (weights is not None and not np.any(weights)):
        return total
    data = Data.checked(x, y, subspace, weights)
    named = data.subspace if subspace is None else subspace
    if weights is not None and not is_traced(weights):
        named = named.take(stand_ins(np.asarray(weights) > 0))  # as the rows of `data` now are
    if total is None:
        Method.checked(kernel, solver, True, data)
        features = _features(kernel, solver, data)
    else:
        if data.output_shape != total.output_shape:
            raise ValueError(f"y has rows of shape {data.output_shape}, not {total.output_shape}")
        dtype, features = total.dtype, total.features
        x = check.shaped_like("x", data.x, features.row_shape, dtype)
        named = united(named, total.subspace)[0]
        data = Data(x, check.cast(data.y, dtype), named.unnamed(), check.cast(data.weights, dtype))
    pieces = _pieces(data, 1 if mesh is None else mesh.size)
    moments = functools.reduce(operator.add, (_moments(features, piece, mesh) for piece in pieces))
    new = Statistics(features, moments, named.take(np.arange(0)), data.output_shape, len(x))
    return new if total is None else merged(total, new)


def _pieces(data: Data, devices: int) -> Iterator[Data]:
    """Of a few fixed sizes that the devices divide."""
    n, start = len(data), 0
    while start < n:
        size = devices * max(s for s in SIZES if s == SIZES[0] or devices * s <= 1.2 * (n - start))
        yield data.take(slice(start, start + size)).padded(size)
        start += size


@compiled()
def _features(kernel: Kernel, solver: Nystrom | None, data: Data) -> Features:
    if solver is None:
        return Features(kernel, data.x.shape[1:])
    return Landmarks.of(kernel, solver.landmarks, data.x.shape[1:], data.dtype)


def _moments(features: Features, data: Data, mesh: Mesh | None) -> Moments:
    """Rows that are their own features stay in NumPy, whose symmetric product is twice as fast."""
    own = type(features) is Features and type(features.kernel) is Linear
    if not own or mesh is not None or not on_cpu() or in_transform(data):
        return _on_devices(features, data, mesh)
    rows = features(jax.device_get(data.x), data.dtype)
    check_dense(rows.shape[-1], data.dtype, FEATURES)
    values = _values(data.replace(x=np.zeros((len(rows), 0))))
    return Moments.of(rows, *jax.device_get((values, data.weights)))


_values = compiled()(Data.values)


@compiled("mesh")
def _on_devices(features: Features, data: Data, mesh: Mesh | None) -> Moments:
    if mesh is None:
        return features.moments(data.x, data.values(), data.weights)

    def on_device(features: Features, rows: tuple) -> Moments:
        return jax.lax.all_gather(features.moments(*rows), "rows").total()

    whole, rows = PartitionSpec(), PartitionSpec("rows")
    spread = jax.shard_map(
        on_device, mesh=mesh, in_specs=(whole, rows), out_specs=whole, check_vma=False
    )
    return spread(features, (data.x, data.values(), data.weights))


def _over_processes(own: Statistics) -> Statistics:
    """The only traffic: a digest, to be sure that the moments mean the same, and the moments."""
    description = f"{outline(own.subspace)}{level_names(own.subspace)}".encode()
    digest = np.frombuffer(hashlib.sha256(fingerprint(own) + description).digest(), np.uint8)
    if (process_allgather(digest) != digest).any():
        raise ValueError(
            "the processes differ in their kernel, landmarks, precision or group levels. Give each "
            "the same landmarks, and list every group in subspaces.groups(labels, levels=...)"
        )
    # As bytes, because 64-bit numbers may be off.
    mine = scales(own.subspace)
    gathered = process_allgather(np.append(mine, own.rows).view(np.uint8))
    gathered = np.ascontiguousarray(gathered).view(np.float64)
    common = gathered[0, :-1].reshape(mine.shape)
    moments = process_allgather(jax.device_get(own.moments.converted(*conversion(mine, common))))
    total = moments.total().converted(*conversion(common, mine))
    return dataclasses.replace(own, moments=total, rows=int(gathered[:, -1].sum()))
