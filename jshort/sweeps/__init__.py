"""Drivers that measure held-out error and leakage over a grid of settings."""
