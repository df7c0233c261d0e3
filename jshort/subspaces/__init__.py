"""What to remove. A subspace is a description, resolved against the kernel and rows of each fit."""

from jshort.subspaces.base import Subspace
from jshort.subspaces.geometric import directions, pairs, principal
from jshort.subspaces.reading import covariates, groups

__all__ = ["Subspace", "covariates", "directions", "groups", "pairs", "principal"]
