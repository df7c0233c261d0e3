"""Kernel ridge regression under a shorted kernel: one large solve, then k×k algebra."""
