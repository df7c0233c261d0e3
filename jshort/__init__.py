"""Take a nuisance out of a kernel or neural model gradually, and learn how much to remove."""

from jshort import kernels, losses, solvers, subspaces
from jshort._checks import NumericalError
from jshort.diagnostics.leakage import leakage
from jshort.learning.learn import EarlyStopping, Result, learn
from jshort.learning.removal import Removal
from jshort.operators.effects import soft_projection, spectral_projector
from jshort.operators.recursion import Trajectory, step, trajectory
from jshort.operators.spectral import sqrtm_psd
from jshort.ridge.fitting import fit, prepare
from jshort.ridge.model import Model
from jshort.ridge.problem import Problem

__all__ = [
    "EarlyStopping",
    "Model",
    "NumericalError",
    "Problem",
    "Removal",
    "Result",
    "Trajectory",
    "fit",
    "kernels",
    "leakage",
    "learn",
    "losses",
    "prepare",
    "soft_projection",
    "solvers",
    "spectral_projector",
    "sqrtm_psd",
    "step",
    "subspaces",
    "trajectory",
]
