"""Whether an audit's figures show that a budget is met."""

import numpy as np
import scipy.special

from jshort.diagnostics.leakage import MEASURABLE
from jshort.sklearn.interval import CONFIDENCE, interval
from jshort.sklearn.report import Audit, Verdict
from jshort.sweeps.budget import allowed_gap

UNMEASURABLE = (
    "nothing can be removed or measured, since the nuisance is constant or `given` determines it"
)


def decide(
    report: Audit, budget: float, freedom: float, curved: float, several: bool
) -> tuple[Verdict, str]:
    """The verdict, and its reason.

    Args:
        freedom: How many independent rows the report's are worth.
        curved: The further leakage that is proven for curves of a numeric nuisance.
        several: Whether there are several outputs, which may leak more together than each alone.
    """
    if report.constant:
        return "within budget", "constant outputs leak nothing"
    (low, high), allowed, rows = report.interval, allowed_gap(budget), report.rows
    combined = report.linear_probe if several else 0
    large = report.groups.loc[report.groups["count"].between(MEASURABLE, rows - MEASURABLE)]
    counts, gaps = large["count"].to_numpy(float), np.abs(large["gap"].to_numpy(float))
    margins = np.sqrt((1 / counts + 1 / (rows - counts)) * rows / freedom)
    margins *= -scipy.special.ndtri((1 - CONFIDENCE) / 2 / max(len(large), 1))

    def apart(place: np.intp) -> str:
        name, gap = large["group"].tolist()[place], gaps[place]
        return f"group {name!r} is {gap:.2f} sd from the rest, where {allowed:.2g} is allowed"

    over, together = f"over the budget of {budget:g}", f"the outputs together leak {combined:.3f}"
    if low > budget:
        return "over budget", f"leakage is at least {low:.3f}, which is {over}"
    if curved > budget:
        return (
            "over budget",
            f"a curve of the nuisance leaks at least {curved:.3f}, which is {over}",
        )
    if interval(combined, 1, freedom, 1)[0] > budget:
        return "over budget", f"{together}, which is {over}"
    if (gaps - margins > allowed).any():
        return "over budget", apart((gaps - margins).argmax())
    if high > budget:
        doubt = f"leakage is between {low:.3f} and {high:.3f}, and the budget is {budget:g}"
    elif combined > budget:
        doubt = f"{together}, and the budget is {budget:g}"
    elif (gaps > allowed).any():
        doubt = apart(gaps.argmax())
    else:
        return "within budget", f"leakage is at most {high:.4f}, and the budget is {budget:g}"
    units = "rows" if report.subjects == rows else "subjects"
    return "inconclusive", f"{doubt}; {report.subjects:,} {units} are too few to tell"
