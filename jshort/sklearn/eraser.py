"""Erase a nuisance from embeddings."""

import os
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import numpy as np
import scipy.linalg
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from jshort import _checks as check
from jshort._jax import on_host
from jshort._workarounds.threads import blas_for
from jshort.kernels.standard import Linear
from jshort.sklearn.columns import NuisanceEstimator
from jshort.storage.files import replacing
from jshort.streaming.statistics import Statistics
from jshort.streaming.summarize import Batches, summarize

FLOATS = [np.float64, np.float32, np.float16]
BLOCK = 2**17
"""Numbers to transform at once, which stay in a core's cache."""


class NuisanceEraser(OneToOneFeatureMixin, TransformerMixin, NuisanceEstimator):
    """Map embeddings to ones in the same space and dtype that have no covariance with a nuisance.

    The map is x ↦ x − (1 − keep) C L (x − mean), where C spans the covariance and LC = I.

    Args:
        keep: The share of the covariance to keep.
        whiten: Change the rows as little as possible on average, as LEACE does. If false, project
            orthogonally, which is the shorting of the paper.
        nuisance_columns: Names or positions of columns of X that are the nuisance. They are not
            in the output, and may be absent from later input.

    Attributes:
        mean_: (d,).
        components_: (rank, d), the directions that are erased: Cᵀ.
        filters_: (rank, d), which measure how much of each to take from a row: L.
    """

    __metadata_request__partial_fit: ClassVar = {"nuisance": True, "given": True}

    statistics_: Statistics

    def __init__(
        self, keep: float = 0.0, whiten: bool = True, nuisance_columns: Any = None
    ) -> None:
        self.keep = keep
        self.whiten = whiten
        self.nuisance_columns = nuisance_columns

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        nuisance: Any = None,
        given: Any = None,
    ) -> Self:
        """Read X once, in batches, so it may be memory-mapped. `y` is ignored.

        In `nuisance` and `given`, floats are numbers; text, booleans and categoricals are groups.
        """
        return self._update(None, X, sample_weight, nuisance, given)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        nuisance: Any = None,
        given: Any = None,
    ) -> Self:
        """Add rows. However they are split or sorted, the result is that of one `fit`."""
        if sample_weight is not None and len(sample_weight) and not np.any(sample_weight):
            return self
        return self._update(getattr(self, "statistics_", None), X, sample_weight, nuisance, given)

    def transform(self, X: Any) -> np.ndarray:
        """The erased rows. They need no nuisance."""
        check_is_fitted(self, "filters_")
        x = self._features(X, dtype=FLOATS)
        return self._erase(x, np.empty(x.shape, x.dtype))

    def transform_to(self, X: Any, path: str | os.PathLike) -> np.ndarray:
        """Write the erased rows to a .npy file, a block at a time, and return it memory-mapped."""
        check_is_fitted(self, "filters_")
        x = self._features(X, dtype=FLOATS)
        with replacing(Path(path)) as draft:
            self._erase(x, np.lib.format.open_memmap(draft, "w+", x.dtype, x.shape)).flush()
        return np.load(path, mmap_mode="r")

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the input's columns, less the nuisance's."""
        return np.asarray(super().get_feature_names_out(input_features))[self._feature_positions()]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = [np.dtype(kind).name for kind in FLOATS]
        return tags

    def _update(
        self, before: Statistics | None, X: Any, weights: Any, nuisance: Any, given: Any
    ) -> Self:
        unless = None if check.fraction("keep", self.keep) == 1 else "keep=1"
        with self._all_or_nothing():
            x, subspace = self._read(X, nuisance, given, unless, before is None, dtype=FLOATS)
            dtype = np.promote_types(x.dtype, np.float32) if before is None else before.dtype
            weights = None if weights is None else check.weights(np.asarray(weights))
            with jax.enable_x64(dtype == np.float64):
                statistics = _summary(Batches(x, np.zeros(len(x), dtype), subspace, weights))
                statistics = statistics if before is None else before + statistics
                covariance = np.asarray(statistics.covariances(), float)
            self.statistics_ = on_host(statistics)
            self.mean_ = self.statistics_.moments.feature_mean[0]
            scatter = np.asarray(self.statistics_.moments.feature_scatter, float)
            _check_range(covariance, scatter, dtype)
            with blas_for(len(scatter)):
                erasure = _erasure(covariance, scatter, self.whiten, float(np.finfo(dtype).eps))
            self.components_, self.filters_ = erasure
        return self

    def _erase(self, x: np.ndarray, out: Any) -> Any:
        dtype, rows = np.promote_types(x.dtype, np.float32), max(BLOCK // x.shape[1], 1)
        taken = (1 - float(check.fraction("keep", self.keep))) * self.components_
        mean, filters, taken = (np.asarray(a, dtype) for a in (self.mean_, self.filters_.T, taken))
        for start in range(0, len(x), rows):
            block = x[start : start + rows]
            if not np.isfinite(block).all():
                check.rows("X", x[: start + rows])
            np.subtract(
                block, np.dot((block - mean) @ filters, taken), out=out[start : start + rows]
            )
        return out


def _summary(batches: Batches) -> Statistics:
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            return summarize(Linear(), batches)
    except ValueError:
        check.rows("X", batches.x)  # names the row among all of them, not within its batch
        raise


def _check_range(covariance: np.ndarray, scatter: np.ndarray, dtype: np.dtype) -> None:
    limits, squares = np.finfo(dtype), scatter.diagonal()
    lost = ~np.isfinite(squares) | (covariance.any(axis=1) & (squares < limits.tiny / limits.eps))
    if lost.any():
        raise ValueError(
            f"column {lost.argmax()} of X is too large or small to square in {dtype}; rescale it"
        )


def _erasure(
    covariance: np.ndarray, scatter: np.ndarray, whiten: bool, eps: float
) -> tuple[np.ndarray, np.ndarray]:
    """Cᵀ and L, found with each feature at unit spread so that its units hide no direction."""
    spread, noise = np.sqrt(scatter.diagonal()), eps ** (2 / 3)
    spread = np.where(spread > 0, spread, 1)[:, None]
    basis, singular, _ = np.linalg.svd(covariance / spread, full_matrices=False)
    basis = basis[:, singular > noise * max(singular[0], 1)]
    if not whiten:
        orthonormal = np.linalg.qr(spread * basis)[0].T
        return orthonormal, orthonormal
    # The shift covers a singular scatter. Any L with LC = I still erases exactly.
    correlation = scatter / spread / spread.T + noise * len(scatter) ** 0.5 / 8 * np.eye(
        len(scatter)
    )
    solved = scipy.linalg.cho_solve(scipy.linalg.cho_factor(correlation), basis)
    return (spread * basis).T, np.linalg.solve(basis.T @ solved, (solved / spread).T)
