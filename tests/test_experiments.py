from pathlib import Path

import pytest

from experiments.__main__ import load

CONFIGS = sorted((Path(__file__).parent.parent / "configs").glob("*.toml"))


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_every_config_loads(path):
    module, config = load(path)
    assert isinstance(config, module.Config)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ridge", "rigde", "rigde: unknown key"),
        ("seeds = 5", "seeds = 'five'", "seeds: Input should be a valid integer"),
        ('"ink"', '"inc"', "experiment: 'inc' is not an experiment"),
    ],
)
def test_a_wrong_or_unknown_key_is_named(old, new, message, tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(
        CONFIGS[0].with_name("ink_mnist5k.toml").read_text("utf-8").replace(old, new), "utf-8"
    )
    with pytest.raises(ValueError, match=message):
        load(path)
