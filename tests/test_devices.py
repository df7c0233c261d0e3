import re

import jax
import jax.export
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jshort
from jshort import kernels, subspaces
from jshort._blocks import block_rows
from jshort.spaces import limits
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


@pytest.mark.parametrize("kernel", [KERNEL, kernels.Linear()])
@pytest.mark.parametrize("inputs", [None, 0], ids=["one x", "an x each"])
def test_fits_run_along_an_axis_that_is_sharded_explicitly(kernel, inputs):
    def predict(x, y):
        return jshort.fit(kernel, x, y, subspaces.covariates(Z)).predict(NEW)

    count, expected = jax.device_count(), predict(X, Y)
    factors = 1.0 + np.arange(count)[:, None]
    with jax.set_mesh(jax.make_mesh((count,), ("b",), (jax.sharding.AxisType.Explicit,))):
        x = X if inputs is None else jax.device_put(np.stack([X] * count), jax.P("b"))
        found = jax.jit(jax.vmap(predict, (inputs, 0)))(x, jax.device_put(factors * Y, jax.P("b")))
    assert_allclose(found, factors * np.asarray(expected), atol=1e-9)


def test_guards_ask_for_the_default_device_and_not_the_default_backend(monkeypatch):
    with jax.default_device(jax.devices("cpu")[0]):
        expected = block_rows(1)
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
        assert block_rows(1) == expected


def test_the_memory_limit_of_a_container_counts(tmp_path, monkeypatch):
    (tmp_path / "new").write_text("max\n")
    (tmp_path / "old").write_text("500000000\n")
    monkeypatch.setattr(limits, "CONTAINER", [tmp_path / name for name in ("new", "old", "none")])
    with jax.default_device(jax.devices("cpu")[0]):
        assert limits.fits(4500, np.float64) and not limits.fits(4600, np.float64)


def test_a_float64_model_has_its_true_derivatives_with_64_bit_numbers_off():
    model = jshort.fit(kernels.RBF(30.0), X[:, :3], Y, subspaces.covariates(Z), ridge=1e-9)
    rows = NEW[:4, :3].astype(np.float32)
    for derivative in jax.grad, jax.hessian:
        slopes = derivative(lambda x: model.predict(x).sum())
        expected = np.asarray(slopes(rows.astype(float)))
        with jax.enable_x64(False):
            assert_allclose(slopes(rows), expected, atol=1e-5 * np.abs(expected).max())
