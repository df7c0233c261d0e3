import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import jshort
from tests.streaming.worker import KERNEL, NEW, SOLVER, X, Y, describe


def launch(folder, fates):
    """Run two workers on loopback to their end, and return their exit codes."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [sys.executable, "-m", "tests.streaming.worker", str(port)]
    options = {"cwd": Path(__file__).parents[2], "env": os.environ | {"JAX_PLATFORMS": "cpu"}}
    workers = [
        subprocess.Popen([*command, str(i), folder / f"{i}.npy", fate], **options)
        for i, fate in enumerate(fates)
    ]
    try:
        return [worker.wait(timeout=180) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


def test_two_processes_give_the_one_process_answer(tmp_path):
    assert launch(tmp_path, ["live", "live"]) == [0, 0]
    expected = jshort.fit(KERNEL, X, Y, describe(slice(None)), solver=SOLVER).predict(NEW)
    for i in range(2):
        assert_allclose(np.load(tmp_path / f"{i}.npy"), expected, atol=1e-8)


def test_when_one_process_dies_the_other_ends_with_an_error(tmp_path):
    survivor, dead = launch(tmp_path, ["watch", "die"])
    assert dead == 3 and survivor != 0 and not (tmp_path / "0.npy").exists()
