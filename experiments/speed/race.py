"""Time contenders one after another, each in a fresh process, and compare their answers."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

Job = Callable[[], Any]
"""The timed work. It returns its answer as something that NumPy can read."""
Contender = Callable[[], Job]
"""Imports and data loading, which are not timed. It must be picklable."""

WARM_SECONDS, MOST_REPEATS = 1.5, 200


@dataclass(frozen=True)
class Lap:
    first: float
    warm: float
    peak_gib: float
    answer: np.ndarray


def lap(contender: Contender) -> Lap:
    """A fresh process, so that the first call compiles and the peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_time, contender).result()


def difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The largest difference, relative to the largest entry."""
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def row(case: str, peer: str, ours: Lap, theirs: Lap, error: float, allowed: float) -> dict:
    """One line of a table. A time means nothing without the same answer, so that is checked."""
    if not error <= allowed:
        raise AssertionError(f"{case}: jshort and {peer} differ by {error:.2g}, over {allowed:g}")
    return {
        "case": case,
        "peer": peer,
        "first_s": ours.first,
        "warm_s": ours.warm,
        "GiB": ours.peak_gib,
        "peer_first_s": theirs.first,
        "peer_warm_s": theirs.warm,
        "peer_GiB": theirs.peak_gib,
        "first_ratio": theirs.first / ours.first,
        "warm_ratio": theirs.warm / ours.warm,
        "difference": error,
    }


def start_jax(x64: bool = True) -> None:
    """Start the backend, which a user's program does once, like an import."""
    import jax

    jax.config.update("jax_enable_x64", x64)
    jax.devices()


def _time(contender: Contender) -> Lap:
    """Warm time is the median of the later calls. Work of over a minute runs just once."""
    job, seconds = contender(), []

    def timed() -> np.ndarray:
        started = time.perf_counter()
        answer = np.asarray(job())
        seconds.append(time.perf_counter() - started)
        return answer

    answer = timed()
    while seconds[0] < 60 and len(seconds) <= MOST_REPEATS and sum(seconds[1:]) < WARM_SECONDS:
        timed()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return Lap(seconds[0], float(np.median(seconds[1:] or seconds)), peak, answer)
