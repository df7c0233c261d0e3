"""Solvers. Each turns a kernel and its rows into a dual or an explicit-feature space."""

from jshort.solvers.base import Solver
from jshort.solvers.direct import Cholesky
from jshort.solvers.iterative import CG
from jshort.solvers.nystrom import Nystrom

__all__ = ["CG", "Cholesky", "Nystrom", "Solver"]
