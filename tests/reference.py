"""Dense, slow and obvious NumPy versions of jshort, which every fast path answers to."""

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist


def power(a, exponent, cut=1e-11):
    """A power of a positive matrix, on its range."""
    values, vectors = np.linalg.eigh(a)
    real = values > cut * values.max()
    return (vectors[:, real] * values[real] ** exponent) @ vectors[:, real].T


def step(r, effect):
    half = power(r, 0.5, cut=1e-14)
    return half @ (np.eye(len(r)) - effect) @ half


def rbf(lengthscale):
    return lambda a, b: np.exp(-cdist(a / lengthscale, b / lengthscale, "sqeuclidean") / 2)


def linear(a, b):
    return a @ b.T


def one_hot(labels):
    return (np.asarray(labels)[:, None] == np.unique(labels)).astype(float)


def standardised(z, given=None):
    """Columns with `given` and the mean regressed out, of unit norm."""
    z = np.asarray(z, float).reshape(len(z), -1)
    design = np.column_stack([np.ones(len(z))] + ([] if given is None else [given]))
    z = z - design @ np.linalg.lstsq(design, z)[0]
    norms = np.linalg.norm(z, axis=0)
    return z / np.where(norms > 1e-10, norms, np.inf)


def shorted_kernel(kernel, points, coef, core):
    """K − ψᵀ(I − A)ψ, for the subspace spanned by Σᵢ coefᵢⱼ φ(pointsᵢ)."""
    alpha = coef @ power(coef.T @ kernel(points, points) @ coef, -0.5)
    removed = np.eye(coef.shape[1]) - core * np.eye(coef.shape[1]) ** (np.ndim(core) == 0)

    def shorted(a, b):
        return kernel(a, b) - kernel(a, points) @ alpha @ removed @ alpha.T @ kernel(points, b)

    return shorted


def ridge(kernel, x, y, x_new, ridge, intercept=True, outputs=1):
    """Kernel ridge regression by one dense solve, bordered if there is an intercept."""
    gram = kernel(x, x)
    ones = np.tile(np.eye(outputs), (len(x), 1))[:, : outputs * intercept]
    corner = np.zeros((ones.shape[1],) * 2)
    system = np.block([[gram + ridge * np.eye(len(gram)), ones], [ones.T, corner]])
    targets = np.reshape(y, (len(gram), -1))
    solution = np.linalg.solve(system, np.pad(targets, ((0, len(corner)), (0, 0))))
    new_ones = np.tile(np.eye(outputs), (len(x_new), 1))[:, : outputs * intercept]
    return (np.hstack([kernel(x_new, x), new_ones]) @ solution).reshape(-1, *np.shape(y)[1:])


def shorted_ridge(kernel, x, y, z, x_new, core=0.0, lam=1.0, intercept=True, given=None):
    shorted = shorted_kernel(kernel, x, standardised(z, given), core)
    return ridge(shorted, x, y, x_new, lam, intercept)


def kept_ridge(kernel, x, y, z, x_new, keep, lam=1.0, intercept=True, given=None):
    plain, shorted = (
        shorted_ridge(kernel, x, y, z, x_new, a, lam, intercept, given) for a in (1, 0)
    )
    return keep * plain + (1 - keep) * shorted


def pair_directions(kernel, x, moved, rank):
    """Points and coefficients that span the leading directions of φ(x) − φ(moved)."""
    inner = kernel(x, x) - kernel(x, moved) - kernel(moved, x) + kernel(moved, moved)
    leading = np.linalg.eigh(inner)[1][:, -rank:]
    return np.vstack([x, moved]), np.vstack([leading, -leading])


def with_extra_rows(kernel, x, y, new, ridge, weights=None, pairs=(), intercept=True):
    """Weighted ridge by one bordered solve. Each of `pairs` is (before, after, weight, targets)."""
    points = np.vstack([x, *(side for pair in pairs for side in pair[:2])])
    signs = [np.hstack([np.eye(len(pair[0])), -np.eye(len(pair[0]))]) for pair in pairs]
    rows = scipy.linalg.block_diag(np.eye(len(x)), *signs)
    weights = np.ones(len(x)) if weights is None else weights
    weights = np.concatenate([weights, *(np.full(len(pair[0]), pair[2]) for pair in pairs)])
    ones = rows.sum(axis=1, keepdims=True)[:, : int(intercept)]
    gram = rows @ kernel(points, points) @ rows.T + np.diag(ridge / weights)
    system = np.block([[gram, ones], [ones.T, np.zeros((ones.shape[1],) * 2)]])
    targets = np.concatenate([y, *(pair[3] for pair in pairs), 0 * y[: ones.shape[1]]])
    design = np.hstack([kernel(new, points) @ rows.T, np.ones((len(new), ones.shape[1]))])
    return design @ np.linalg.solve(system, targets)


def joined(*spans):
    points, coefs = zip(*spans, strict=True)
    return np.vstack(points), scipy.linalg.block_diag(*coefs)


def adjusted_r2(values, z, given=None):
    """Of the worst column, from two least-squares fits."""
    values = np.reshape(values, (len(values), -1))
    small = np.column_stack([np.ones(len(values))] + ([] if given is None else [given]))

    def variance(design):
        fit, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-10)
        return np.sum((values - design @ fit) ** 2, axis=0) / (len(values) - rank)

    return max(0.0, np.max(1 - variance(np.column_stack([small, z])) / variance(small)))


def with_spectrum(rng, values):
    vectors = np.linalg.qr(rng.normal(size=(len(values),) * 2))[0]
    return (vectors * values) @ vectors.T


def random_effect(rng, size):
    return with_spectrum(rng, rng.uniform(size=size))


def table(n=60, d=4, seed=0, outputs=None):
    """Inputs, targets that lean on a nuisance, the nuisance's two columns, and new inputs."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n + 15, d))
    z = x[:, :2] @ [[1.0, 0.3], [0.2, 1.0]] + 0.5 * rng.normal(size=(n + 15, 2))
    y = np.sin(x @ rng.normal(size=(d, outputs or 1)) / d**0.5) + z[:, :1] + 2
    return x[:n], (y if outputs else y[:, 0])[:n], z[:n], x[n:]


def expected_leakage(values, z, keep, given=None):
    """What held-out values say of new rows: R², plus or less its sampling error, by `keep`."""
    design = np.column_stack([np.ones(len(z)), *([] if given is None else [given])])
    left, z = (a - design @ np.linalg.lstsq(design, a)[0] for a in (values.reshape(len(z), -1), z))
    z = z.reshape(len(z), -1)
    hat, total = z @ np.linalg.pinv(z, 1e-9), np.sum(left**2, axis=0)
    errors, rank, freedom = (left - hat @ left) ** 2, np.trace(hat), len(z) - design.shape[1]
    noise = np.maximum(freedom * hat.diagonal() @ errors, rank * errors.sum(0)) / (freedom - rank)
    least = max((1 - keep) ** 2, rank**-0.5) * noise
    figure = np.maximum(total - errors.sum(0) + (1 - 2 * keep) * noise, least)
    return np.minimum(figure / total, 1).max()
