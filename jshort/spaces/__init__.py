"""The feature space of one fit, as subspaces and ridge regression see it."""
