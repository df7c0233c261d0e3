"""`jshort fit`."""

import dataclasses
from pathlib import Path

from jshort.cli import findings
from jshort.cli.terminal import say, show, stages
from jshort.storage.files import replacing, save
from jshort.tables.encoding import MOST_CATEGORIES
from jshort.tables.fitting import check, fit
from jshort.tables.reading import read
from jshort.tables.roles import Roles, typed, usable_rows


def run_fit(
    source: Path,
    roles: Roles,
    out: Path,
    report: Path | None,
    max_leakage: float,
    missing: str | None,
    decimal_comma: bool,
) -> None:
    _check_outputs(source, [out] if report is None else [out, report])
    # Held back until the table has proved usable, so that an error stands alone.
    log: list[str] = []
    table = typed(read(source, log.append, decimal_comma), roles)
    table = dataclasses.replace(table, values=usable_rows(table, roles, missing, log.append))
    check(table, roles)
    for name in table.features:
        if table.kinds[name] == "categories" and len(set(table.values[name])) > MOST_CATEGORIES:
            log.append(f"In {name!r}, all but the {MOST_CATEGORIES} commonest categories are one.")
    log.append(findings.solver(len(table.values)))
    show("Columns", table.account)
    for line in log:
        say(line)

    with stages() as stage:
        outcome = fit(table, roles, max_leakage, missing, stage)
    tables, notes = findings.tables(outcome, roles), findings.notes(outcome)
    if report is None:
        save(out, outcome.model)
    else:
        from jshort.cli.report import page

        html = page(outcome.model, source.name, log + notes, tables | {"Columns": table.account})
        with replacing(report) as draft:
            draft.write_text(html, encoding="utf-8", errors="replace")
            save(out, outcome.model)
    for title, frame in tables.items():
        show(title, frame)
    for line in [*notes, f"Wrote {out}" + (f" and {report}" if report else "")]:
        say(line)


def _check_outputs(source: Path, outputs: list[Path]) -> None:
    """Before the work, which may take minutes."""
    if len({path.resolve() for path in (source, *outputs)}) <= len(outputs):
        raise ValueError("the table, --out and --report must be different files")
    for path in outputs:
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and not path.is_file():
            raise ValueError(f"cannot write {path}: it is not an ordinary file")
