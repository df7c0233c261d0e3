from . import kernels, losses, plots, sklearn, solvers, subspaces
from ._checks import NumericalError
from .diagnostics.dimension import VarianceBound, effective_dimension, variance_bound
from .diagnostics.leakage import leakage
from .fitting import fit, prepare
from .learning.layer import ShortingLayer
from .learning.learn import EarlyStopping, learn
from .learning.removal import Removal
from .learning.result import Result
from .learning.threshold import Threshold, choose_threshold
from .operators.effects import soft_projection, spectral_projector
from .operators.recursion import Trajectory, step, trajectory
from .operators.shorts import greedy, short, short_gradually
from .operators.spectral import sqrtm_psd
from .ridge.model import Model
from .ridge.path import Path
from .ridge.problem import Predictor, Problem
from .ridge.shorted import shorted_kernel
from .storage.files import load, save
from .streaming.statistics import Statistics
from .streaming.summarize import Batches, summarize
from .sweeps.grid import Grid, Setting
from .sweeps.sweep import sweep

__all__ = [
    "Batches",
    "EarlyStopping",
    "Grid",
    "Model",
    "NumericalError",
    "Path",
    "Predictor",
    "Problem",
    "Removal",
    "Result",
    "Setting",
    "ShortingLayer",
    "Statistics",
    "Threshold",
    "Trajectory",
    "VarianceBound",
    "choose_threshold",
    "effective_dimension",
    "fit",
    "greedy",
    "kernels",
    "leakage",
    "learn",
    "load",
    "losses",
    "plots",
    "prepare",
    "save",
    "short",
    "short_gradually",
    "shorted_kernel",
    "sklearn",
    "soft_projection",
    "solvers",
    "spectral_projector",
    "sqrtm_psd",
    "step",
    "subspaces",
    "summarize",
    "sweep",
    "trajectory",
    "variance_bound",
]
