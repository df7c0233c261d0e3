"""Every Python block in the manual runs, a page at a time, as a user would run it."""

import re
from pathlib import Path

import jax
import pytest

from docs import reference
from tests.optional import flax_nnx

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_the_examples_run(page, float32, tmp_path, monkeypatch):
    if any("flax" in block for block in blocks(page)):
        flax_nnx()
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    with jax.numpy_rank_promotion("allow"):
        for block in blocks(page):
            exec(compile(block, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "run `make api`"
