"""Run experiments: `python -m experiments configs/NAME.toml ...`."""

import importlib
import sys
import tomllib
from pathlib import Path
from types import ModuleType
from typing import Annotated

import pydantic
import typer

from experiments.common import Settings


def load(path: Path) -> tuple[ModuleType, Settings]:
    """The module that a config names under `experiment`, and the rest as its settings."""
    keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    name = keys.pop("experiment", None)
    source = Path(__file__).parent / f"{str(name).replace('.', '/')}.py"
    module = importlib.import_module(f"experiments.{name}") if source.is_file() else None
    if module is None or not hasattr(module, "Config"):
        raise ValueError(f"experiment: {name!r} is not an experiment")
    try:
        return module, module.Config(**keys)
    except pydantic.ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise ValueError(
            "; ".join(faults).replace("Extra inputs are not permitted", "unknown key")
        ) from None


def main(
    configs: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False)],
    out: Annotated[Path, typer.Option(help="Where tables and figures go.")] = Path("results"),
) -> None:
    """Run each config, and write its table and figure."""
    jobs = []
    for path in configs:
        try:
            jobs.append((path.stem, *load(path)))
        except ValueError as error:
            sys.exit(f"{path}: {error}")
    out.mkdir(parents=True, exist_ok=True)
    for name, module, config in jobs:
        report = module.run(config)
        text = report.table.to_string(index=False, na_rep="", float_format="{:.4g}".format)
        print(f"{name}\n{text}\n")
        report.table.to_csv(out / f"{name}.csv", index=False)
        if report.figure is not None:
            report.figure.savefig(out / f"{name}.png", dpi=120)
    print(f"Wrote to {out}/")


if __name__ == "__main__":
    typer.run(main)
