"""Compiled programs must not use up the memory mappings that a process may have."""

import subprocess
import sys

import pytest

from jshort._workarounds import programs

MANY_SHAPES = """
import sys
from pathlib import Path
import numpy as np
import jshort
from jshort._workarounds import programs

def mappings_after(size):
    roots = jshort.sqrtm_psd(4 * np.eye(size))
    np.testing.assert_allclose(roots, 2 * np.eye(size), atol=1e-6)
    return programs.mappings()

first, second = mappings_after(2), mappings_after(3)
limit = second + 6 * (second - first)
programs.LIMIT, programs.EVERY, programs._others = Path(sys.argv[1]), 1, second
programs.LIMIT.write_text(str(limit))
assert second > first and max(map(mappings_after, range(4, 20))) < limit
"""


@pytest.mark.skipif(not programs.LIMIT.exists(), reason="only Linux has this limit")
def test_many_shapes_stay_within_the_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    subprocess.run([sys.executable, "-c", MANY_SHAPES, tmp_path / "limit"], check=True)
