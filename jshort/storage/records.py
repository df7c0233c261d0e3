"""What a file holds for each kind of object. The names here never change, though the code's may.

Each record's name leads to the class that it now builds, and to its fields. A field is written as
`stored`, or as `stored=attribute` once the code has renamed it. A new field needs a default.
"""

import importlib

_READING = "nuisance_columns nuisance_positions_ n_features_in_ feature_names_in_"
_KERNEL = f"{_READING} kernel degree coef0 fit_intercept solver model_ conditioned_"
_SCREENED = f"{_KERNEL} cv cross_fit robust nuisance_kernel far_rows_ fences_"
_FIXED = f"{_SCREENED} alpha gamma keep"
_TUNED = (
    f"{_SCREENED} max_leakage alphas gammas keeps progress nuisance_kernel_ cost_ "
    "alpha_ gamma_ keep_ loss_ leakage_ gap_ within_budget_ cv_results_"
)
_ADAPTED = f"{_KERNEL} alpha gamma pool alpha_ gamma_ keep_ loss_ weight_"
_CLASSES = "classes_ calibration_"

RECORDS = {
    "Linear": ("kernels.Linear", "blocks"),
    "Cosine": ("kernels.Cosine", "blocks"),
    "RBF": ("kernels.RBF", "lengthscale"),
    "Laplacian": ("kernels.Laplacian", "lengthscale"),
    "Matern": ("kernels.Matern", "lengthscale nu"),
    "Polynomial": ("kernels.Polynomial", "degree offset"),
    "Separable": ("kernels.Separable", "base coupling"),
    "FeatureMap": ("kernels.FeatureMap", "fn base frozen batch_size"),
    "Scaled": ("kernels.base.Scaled", "base scale"),
    "Sum": ("kernels.base.Sum", "left right"),
    "Product": ("kernels.base.Product", "left right"),
    "RandomFourier": ("kernels.fourier.RandomFourier", "base frequencies"),
    "Shorted": ("ridge.shorted.Shorted", "coordinates removed residual"),
    "Expansion": ("kernels.expansion.Expansion", "kernel anchors coef offset row_shape"),
    "Model": ("ridge.model.Model", "function correction ok output_shape narrow"),
    "Cholesky": ("solvers.Cholesky", "max_rows"),
    "CG": ("solvers.CG", "rank max_iterations store max_rows"),
    "Nystrom": ("solvers.Nystrom", "landmarks key count"),
    "Union": ("subspaces.base.Union", "terms"),
    "Covariates": ("subspaces.nuisance.Covariates", "data given outputs scale"),
    "Scale": ("subspaces.nuisance.Scale", "origins units curves"),
    "Groups": ("subspaces.nuisance.Groups", "data given outputs levels"),
    "Levels": ("subspaces.nuisance.Levels", "count names guessed"),
    "Directions": ("subspaces.geometric.Directions", "matrix"),
    "Principal": ("subspaces.geometric.Principal", "rank"),
    "Pairs": ("subspaces.geometric.Pairs", "x moved rank"),
    "Features": ("solvers.primal.Features", "kernel row_shape"),
    "Landmarks": ("solvers.nystrom.Landmarks", "kernel row_shape anchors whiten mild"),
    "Moments": (
        "solvers.moments.Moments",
        "count weight feature_mean value_mean feature_scatter cross_scatter value_scatter",
    ),
    "Statistics": (
        "streaming.statistics.Statistics",
        "features moments subspace output_shape rows coding",
    ),
    "NuisanceEraser": (
        "sklearn.NuisanceEraser",
        f"{_READING} keep whiten statistics_ mean_ components_ filters_ _sklearn_output_config",
    ),
    "ShortedKernelRidge": ("sklearn.ShortedKernelRidge", _FIXED),
    "ShortedKernelRidgeClassifier": (
        "sklearn.ShortedKernelRidgeClassifier",
        f"{_FIXED} {_CLASSES}",
    ),
    "ShortedKernelRidgeCV": ("sklearn.ShortedKernelRidgeCV", _TUNED),
    "ShortedKernelRidgeClassifierCV": (
        "sklearn.ShortedKernelRidgeClassifierCV",
        f"{_TUNED} {_CLASSES}",
    ),
    "AdaptedKernelRidge": ("sklearn.AdaptedKernelRidge", _ADAPTED),
    "AdaptedKernelRidgeClassifier": (
        "sklearn.AdaptedKernelRidgeClassifier",
        f"{_ADAPTED} {_CLASSES}",
    ),
    "TableModel": ("tables.model.TableModel", "target features estimator missing"),
    "Numbers": ("tables.encoding.Numbers", "name kind median mean scale"),
    "Categories": ("tables.encoding.Categories", "name kind levels shares"),
}


def name_of(cls: type) -> str:
    """The record for a class. Only modules that could hold it are imported."""
    for name, (path, _) in RECORDS.items():
        if path.endswith(f".{cls.__name__}") and class_of(name) is cls:
            return name
    raise ValueError(
        f"cannot save a {cls.__name__}. Models, statistics, fitted estimators and jshort's own "
        "kernels can be saved; wrap your own code in a kernels.FeatureMap"
    )


def class_of(name: str) -> type:
    if name not in RECORDS:
        raise ValueError(
            f"the file holds a {name}, which this jshort does not know. Upgrade jshort"
        )
    module, _, own = RECORDS[name][0].rpartition(".")
    return getattr(importlib.import_module(f"jshort.{module}"), own)


def fields_of(name: str) -> dict[str, str]:
    """The attribute for each stored field."""
    return {field.split("=")[0]: field.split("=")[-1] for field in RECORDS[name][1].split()}
