import re

from typer.testing import CliRunner

from jshort.cli import app


def test_the_demo_finds_the_ink_and_beats_every_baseline(tmp_path, float32, optimised):
    result = CliRunner().invoke(app, ["demo", "--out", str(tmp_path / "demo.png")])
    assert result.exit_code == 0, result.output
    printed = {name: float(v) for name, v in re.findall(r"│ (\w.*?) +│ (\S+) ", result.output)}
    assert printed.pop("recoloured") < 0 < 0.3 < min(map(printed.pop, ["mirrored", "upside down"]))
    learned = printed.pop("Learned")
    assert len(printed) == 6 and printed["Plain"] < 0.35
    assert learned >= 0.90 and learned > max(printed.values())
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
