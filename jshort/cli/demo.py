"""`jshort demo`."""

from pathlib import Path

import numpy as np
import rich
from rich.table import Table

from jshort.demo import picture, study


def run_demo(out: Path, seeds: int) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    rich.print(
        "Ink colour gives the digit away in 1,000 training images, and is random everywhere else.\n"
        "From 50 validation images, jshort learns how much of three candidates to remove.\n"
    )
    outcomes = study.run(*study.digits(), seeds, progress=True)

    kept = Table("Candidate", "Share kept (median)", "Range")
    for name, values in study.collect(outcomes, "keep").items():
        kept.add_row(name, f"{np.median(values):.2f}", f"{values.min():.2f} to {values.max():.2f}")
    accuracy = Table("Method", "Test accuracy (mean)", "Range")
    for name, values in study.collect(outcomes, "accuracy").items():
        spread, style = f"{values.min():.3f} to {values.max():.3f}", name == study.LEARNED
        accuracy.add_row(name, f"{values.mean():.3f}", spread, style="bold" if style else None)
    rich.print(kept, accuracy)

    picture.draw(outcomes).savefig(out, dpi=120)
    print(f"Wrote {out}")
