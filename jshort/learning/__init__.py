"""Drivers that train the small problem with optax."""
