import re
import subprocess
import sys
from pathlib import Path

import jshort

SCRIPT = """
import sys, jax
before = dict(jax.config.values)
import jshort
jshort.fit, jshort.learn, jshort.sweep, jshort.summarize, jshort.save
assert {key: jax.config.values[key] for key in before} == before
heavy = {"sklearn", "pandas", "matplotlib", "rich", "typer", "flax", "equinox", "torch"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""


def test_importing_sets_no_option_and_loads_nothing_heavy():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


def test_the_command_starts_without_jax():
    script = "import sys, jshort.cli; assert not {'jax', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_private_module_of_a_dependency_is_imported():
    private = re.compile(r"^\s*(?:from|import) (?!jshort)\w+(?:\.\w+)*(?:\._| import _)", re.M)
    sources = Path(jshort.__file__).parent.rglob("*.py")
    assert [path for path in sources if private.search(path.read_text(encoding="utf-8"))] == []
