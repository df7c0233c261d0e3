"""Drivers for rows that do not fit in one memory: batches, devices and hosts."""
