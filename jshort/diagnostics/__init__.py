"""Measurements of a fit: leakage and effective dimension."""
