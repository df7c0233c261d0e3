import re

import jax
import jax.export
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from tests import reference as ref

X, Y, Z, NEW = ref.table(d=20)
KERNEL = kernels.RBF(4.0)


def learn(x, y, z):
    subspace, train = subspaces.covariates(z) + subspaces.principal(2), ("effects", "kernel")
    return jshort.learn(KERNEL, x, y, subspace, (x[:9] + 1, y[:9]), train=train, steps=3).losses


JOBS = {
    "trajectory": lambda x, y, z: jax.grad(lambda t: jshort.trajectory(t).operators.sum())(
        z[:3, :, None] * z[:3, None] / (1 + (z[:3] ** 2).sum(1))[:, None, None]
    ),
    "fit": lambda x, y, z: jshort.fit(KERNEL, x, y, subspaces.covariates(z)).predict(x),
    "primal fit": lambda x, y, z: jshort.fit(
        kernels.Linear(), x, y, subspaces.covariates(z)
    ).predict(x),
    "learn": learn,
    "sweep": lambda x, y, z: (
        jshort.sweep(KERNEL, x, y, subspaces.covariates(z), cross_fit=True).loss
    ),
    "leave-one-out": lambda x, y, z: (
        jshort.sweep(KERNEL, x, y, subspaces.covariates(z), cv="loo").loss
    ),
}


@pytest.mark.parametrize("job", JOBS)
def test_it_lowers_for_tpu_and_cuda_with_full_precision_and_no_host_calls(job, float32):
    shapes = (jax.ShapeDtypeStruct(a.shape, np.float32) for a in (X, Y, Z))
    module = jax.export.export(jax.jit(JOBS[job]), platforms=["tpu", "cuda"])(*shapes).mlir_module()
    products = re.findall(r"stablehlo\.dot_general.*", module)
    assert products and [line for line in products if "HIGHEST" not in line] == []
    assert "callback" not in re.sub(r"#loc.*", "", module) and "f64" not in re.sub(
        r"#loc.*", "", module
    )


@pytest.mark.accelerator
@pytest.mark.parametrize("job", JOBS)
def test_float32_on_the_accelerator_agrees_with_float64_on_the_cpu(job):
    with jax.default_device(jax.devices("cpu")[0]):
        expected = JOBS[job](X, Y, Z)
    with jax.enable_x64(False):
        result = JOBS[job](X, Y, Z)
    assert result.device.platform != "cpu"
    assert_allclose(result, expected, rtol=1e-4, atol=1e-4)
