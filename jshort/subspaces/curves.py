"""Smooth functions of a numeric nuisance, through which it may act although its covariance is 0."""

import jax
import numpy as np
from jaxtyping import Float

from jshort._blocks import map_rows_on_host, spread_rows
from jshort.kernels.base import Kernel, validated

LANDMARKS, MOST = 256, 16
FAINT = 1e-3
"""A function with less than this share of the first one's variance under the kernel is left out."""


def curves(z: Float[np.ndarray, "n k"], kernel: Kernel) -> Float[np.ndarray, "n m"]:
    """The kernel's leading principal components of the standardised `z`, beyond the linear ones."""
    if validated(kernel).outputs > 1:
        raise ValueError("the kernel of covariates must be a scalar one")
    z = (z - z.mean(axis=0)) / np.where(np.ptp(z, axis=0) > 0, z.std(axis=0), 1)
    landmarks = z[np.resize(spread_rows(len(z), min(len(z), LANDMARKS)), LANDMARKS)]
    line = np.column_stack([np.ones(LANDMARKS), landmarks])
    beyond = np.eye(LANDMARKS) - line @ np.linalg.pinv(line)
    with jax.enable_x64(True):
        gram = np.asarray(kernel(landmarks, landmarks))
        values, vectors = np.linalg.eigh(beyond @ gram @ beyond)
        mix = vectors[:, values > max(FAINT * values[-1], 1e-12 * np.trace(gram))][:, ::-1][
            :, :MOST
        ]
        return map_rows_on_host(
            lambda rows: np.asarray(kernel(rows, landmarks)) @ mix, z, LANDMARKS
        )
