"""One of two processes: `python -m tests.streaming.worker PORT INDEX OUTPUT [die]`."""

import os
import sys

import jax
import numpy as np

import jshort
from jshort import kernels, solvers, subspaces
from tests import reference as ref

X, Y, Z, NEW = ref.table(n=500)
LABELS = np.where(np.arange(500) < 100, "a", np.where(Z[:, 1] > 0, "b", "c"))
KERNEL, SOLVER = kernels.RBF(2.0), solvers.Nystrom(X[:20])


def describe(rows):
    return subspaces.covariates(Z[rows, 0]) + subspaces.groups(LABELS[rows], levels=["a", "b", "c"])


def main(port, index, output, fate="live"):
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_num_cpu_devices", 2)
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(index),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=10 if fate != "live" else 100,
    )
    mesh, rows = jax.make_mesh((4,), ("rows",)), slice(200) if index == "0" else slice(200, None)

    def batches():
        yield X[rows], Y[rows], describe(rows)
        if fate == "die":
            os._exit(3)

    statistics = jshort.summarize(KERNEL, batches(), SOLVER, mesh)
    assert statistics.rows == 500
    np.save(output, statistics.prepare().keep(0).predict(NEW))


if __name__ == "__main__":
    main(*sys.argv[1:])
