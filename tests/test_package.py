import subprocess
import sys

SCRIPT = """
import sys, jax
before = dict(jax.config.values)
import jshort
assert {key: jax.config.values[key] for key in before} == before
heavy = {"sklearn", "pandas", "matplotlib", "rich", "typer", "flax", "equinox", "torch"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""


def test_importing_sets_no_option_and_loads_nothing_heavy():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
