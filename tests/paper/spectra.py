"""Random operators with awkward spectra. Their size is fixed, so each function compiles once."""

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests import reference as ref

SIZE, STEPS = 4, 4

rngs = st.integers(0, 2**32).map(np.random.default_rng)
_weights = st.sampled_from([1.0, 0.0, 1e-6, 1e3]) | st.floats(-6, 3).map(lambda e: 10**e)
_strengths = st.sampled_from([0.5, 0.0, 1.0]) | st.floats(1e-6, 1 - 1e-6)


def _spectra(values):
    return st.lists(values, min_size=SIZE, max_size=SIZE)


@st.composite
def factors(draw):
    """F, such that FFᵀ has repeated, zero and widely spread eigenvalues."""
    return np.linalg.qr(draw(rngs).normal(size=(SIZE, SIZE)))[0] * np.sqrt(draw(_spectra(_weights)))


@st.composite
def effect_stacks(draw):
    """Each effect has its own eigenvectors, so they do not commute."""
    rng = draw(rngs)
    return np.array([ref.with_spectrum(rng, draw(_spectra(_strengths))) for _ in range(STEPS)])


positives = factors().map(lambda f: f @ f.T)
starts = st.none() | positives


def largest(a):
    return np.linalg.norm(a, 2)


def assert_below(smaller, larger, scale=1.0):
    """In the Löwner order, up to rounding. Either side may be a stack."""
    assert np.linalg.eigvalsh(np.asarray(larger) - np.asarray(smaller)).min() >= -1e-11 * scale


def assert_close_through_root(actual, expected, scale=1.0):
    """An eigenvalue of 1e-14 may be cut or kept, and its root is 1e-7."""
    assert_allclose(actual, expected, atol=1e-6 * scale, rtol=0)


def dense_residuals(operators, effects):
    roots = [ref.power(r, 0.5, cut=1e-14) for r in np.asarray(operators)[:-1]]
    return np.array([half @ t @ half for half, t in zip(roots, effects, strict=True)])
