"""scikit-learn estimators over the core, and an audit of their results."""

from jshort.sklearn.adapted import AdaptedKernelRidge, AdaptedKernelRidgeClassifier
from jshort.sklearn.auditing import audit
from jshort.sklearn.eraser import NuisanceEraser
from jshort.sklearn.fixed import ShortedKernelRidge, ShortedKernelRidgeClassifier
from jshort.sklearn.report import Audit
from jshort.sklearn.tuned import ShortedKernelRidgeClassifierCV, ShortedKernelRidgeCV
from jshort.sweeps.budget import BudgetWarning

__all__ = [
    "AdaptedKernelRidge",
    "AdaptedKernelRidgeClassifier",
    "Audit",
    "BudgetWarning",
    "NuisanceEraser",
    "ShortedKernelRidge",
    "ShortedKernelRidgeCV",
    "ShortedKernelRidgeClassifier",
    "ShortedKernelRidgeClassifierCV",
    "audit",
]
