"""`jshort fit`."""

import dataclasses
import itertools
from pathlib import Path

import pandas as pd

from jshort.cli import findings
from jshort.cli.terminal import say, show, stages
from jshort.storage.files import check_writable, replacing, save
from jshort.tables.adapting import adapt, read_shift
from jshort.tables.encoding import MOST_CATEGORIES
from jshort.tables.fitting import check, fit
from jshort.tables.model import TableModel
from jshort.tables.reading import read
from jshort.tables.roles import ParsedTable, Roles, typed, usable_rows


@dataclasses.dataclass(frozen=True)
class Files:
    table: Path
    pairs: list[tuple[Path, Path]]
    shifted: list[Path]
    out: Path
    report: Path | None
    decimal_comma: bool


def run_fit(files: Files, roles: Roles, missing: str | None, max_leakage: float) -> None:
    table, log = _read(files, roles, missing)
    log.append(findings.solver(len(table.values)))
    _announce(table, log)
    with stages() as stage:
        outcome = fit(table, roles, max_leakage, missing, stage)
    _write(
        files, outcome.model, table, log, findings.tables(outcome, roles), findings.notes(outcome)
    )


def run_adapt(files: Files, roles: Roles, missing: str | None, kernel: str) -> None:
    table, log = _read(files, roles, missing)
    others = files.pairs, files.shifted
    shift = read_shift(table, roles, *others, missing, files.decimal_comma, log.append)
    if kernel != "linear":
        log.append(findings.solver(len(table.values)))
    _announce(table, log)
    with stages() as stage:
        stage("Learning how much to remove")
        model = adapt(table, roles, shift, kernel, missing)
        stage("Comparing with simpler fits")
        comparison = model.estimator.compare()
    names = [f"{before.name} → {after.name}" for before, after in files.pairs]
    names += [*roles.remove_group, *roles.remove_number]
    tables = findings.adaptation(model.estimator, names, comparison)
    _write(files, model, table, log, tables, findings.verdict(model.estimator, comparison))


def _read(files: Files, roles: Roles, missing: str | None) -> tuple[ParsedTable, list[str]]:
    """The usable rows, and remarks that are held back so that a later error stands alone."""
    _check_outputs(files)
    log: list[str] = []
    table = typed(read(files.table, log.append, files.decimal_comma), roles)
    table = dataclasses.replace(table, values=usable_rows(table, roles, missing, log.append))
    check(table, roles)
    for name in table.features:
        if table.kinds[name] == "categories" and len(set(table.values[name])) > MOST_CATEGORIES:
            log.append(f"In {name!r}, all but the {MOST_CATEGORIES} commonest categories are one.")
    return table, log


def _announce(table: ParsedTable, log: list[str]) -> None:
    show("Columns", findings.abridged(table.account))
    for line in log:
        say(line)


def _write(
    files: Files,
    model: TableModel,
    table: ParsedTable,
    log: list[str],
    tables: dict[str, pd.DataFrame],
    notes: list[str],
) -> None:
    if files.report is None:
        save(files.out, model)
    else:
        from jshort.cli.report import page

        html = page(model, files.table.name, log + notes, tables | {"Columns": table.account})
        with replacing(files.report) as draft:
            draft.write_text(html, encoding="utf-8", errors="replace")
            save(files.out, model)
    for title, frame in tables.items():
        show(title, frame)
    for line in [*notes, f"Wrote {files.out}" + (f" and {files.report}" if files.report else "")]:
        say(line)


def _check_outputs(files: Files) -> None:
    """Before the work, which may take minutes."""
    outputs = [files.out] if files.report is None else [files.out, files.report]
    inputs = {
        path.resolve() for path in itertools.chain([files.table], files.shifted, *files.pairs)
    }
    if len({path.resolve() for path in outputs} - inputs) < len(outputs):
        raise ValueError("the table, --out and --report must be different files")
    for path in outputs:
        check_writable(path)
