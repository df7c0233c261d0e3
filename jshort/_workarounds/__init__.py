"""Faults and quirks of JAX and BLAS that we work around. Each says when it can be deleted."""
