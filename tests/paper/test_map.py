"""docs/paper.md stays in step with the tests."""

import re
from pathlib import Path

HERE = Path(__file__).parent


def cited():
    page = (HERE.parent.parent / "docs" / "paper.md").read_text(encoding="utf-8")
    return set(re.findall(r"`(test_\w+)`", page))


def defined(files):
    sources = (file.read_text(encoding="utf-8") for file in files)
    return {name for source in sources for name in re.findall(r"^def (test_\w+)", source, re.M)}


def test_every_test_that_the_page_cites_exists():
    assert cited() - defined(HERE.parent.rglob("test_*.py")) == set()


def test_the_page_cites_every_statement_that_is_tested():
    statements = defined(file for file in HERE.glob("test_*.py") if file != Path(__file__))
    assert statements and statements - cited() == set()
