"""Take a nuisance out of a kernel or neural model gradually, and learn how much to remove."""

from jshort import kernels, losses, solvers, subspaces
from jshort._checks import NumericalError
from jshort.diagnostics.dimension import effective_dimension, variance_bound
from jshort.diagnostics.leakage import leakage
from jshort.learning.layer import ShortingLayer
from jshort.learning.learn import EarlyStopping, Result, learn
from jshort.learning.removal import Removal
from jshort.learning.threshold import choose_threshold
from jshort.operators.effects import soft_projection, spectral_projector
from jshort.operators.recursion import Trajectory, step, trajectory
from jshort.operators.shorts import greedy, short, short_gradually
from jshort.operators.spectral import sqrtm_psd
from jshort.ridge.fitting import fit, prepare
from jshort.ridge.model import Model
from jshort.ridge.path import Path
from jshort.ridge.problem import Problem
from jshort.ridge.shorted import shorted_kernel
from jshort.storage.files import load, save
from jshort.streaming.statistics import Statistics
from jshort.streaming.summarize import Batches, summarize
from jshort.sweeps.grid import Grid, Setting
from jshort.sweeps.sweep import sweep

__all__ = [
    "Batches",
    "EarlyStopping",
    "Grid",
    "Model",
    "NumericalError",
    "Path",
    "Problem",
    "Removal",
    "Result",
    "Setting",
    "ShortingLayer",
    "Statistics",
    "Trajectory",
    "choose_threshold",
    "effective_dimension",
    "fit",
    "greedy",
    "kernels",
    "leakage",
    "learn",
    "load",
    "losses",
    "prepare",
    "save",
    "short",
    "short_gradually",
    "shorted_kernel",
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
