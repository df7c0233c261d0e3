"""Evidence, from held-out rows, of what predictions or embeddings still say about a nuisance."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jshort import _checks as check
from jshort._jax import program, safe_rsqrt
from jshort.diagnostics.copies import originals
from jshort.diagnostics.evidence import Evidence
from jshort.diagnostics.far import pulled_in
from jshort.diagnostics.leakage import NuisanceBasis, too_few_rows
from jshort.sklearn.breakdown import by_group, rates
from jshort.sklearn.columns import check_aligned
from jshort.sklearn.interval import interval
from jshort.sklearn.probes import probe
from jshort.sklearn.report import Audit
from jshort.sklearn.screening import curved_leakage, far_in, read_anew
from jshort.sklearn.verdict import UNMEASURABLE, decide
from jshort.subspaces.base import Subspace
from jshort.subspaces.nuisance import check_rows, nuisances, throughout
from jshort.subspaces.reading import as_pandas, factorize, infer
from jshort.sweeps.folds import repeated


def audit(
    values: Any,
    nuisance: Any,
    given: Any = None,
    *,
    y: Any = None,
    decisions: Any = None,
    classes: Any = None,
    groups: Any = None,
    max_leakage: float = 0.01,
    before: Any = None,
) -> Audit:
    """Audit predictions or embeddings. Use rows that played no part in the fit.

    Args:
        values: (n,) or (n, outputs).
        nuisance: Read as `jshort.leakage` reads it.
        given: What was to be preserved. Only the rest of the nuisance counts as leakage.
        y: The targets, to measure how much of them survives, and error rates.
        decisions: A classifier's predicted labels, for selection and error rates.
        classes: The labels that decisions may take. Of two, the second counts as selected.
        groups: A subject for each row. The interval and the probes then count subjects, not rows.
        max_leakage: The budget for the verdict.
        before: The values for the same rows without removal, to measure its cost. It needs `y`.
    """
    budget = float(check.fraction("max_leakage", max_leakage))
    if before is not None and y is None:
        raise ValueError("before= needs y=, the target on which the cost of removal is measured")
    check_aligned(values=values, nuisance=nuisance, given=given)
    values = np.asarray(check.rows("values", values, (1, 2)))
    subspace, labels = infer("nuisance", nuisance, given), decisions is not None
    others = {"y": y, "decisions": decisions, "groups": groups, "before": before}
    check_rows("nuisance", subspace, values=values, **others)

    kept = np.flatnonzero(~far_in(subspace))
    targets = None if y is None else _targets(y, labels)[kept]
    subspace = read_anew(subspace.take(kept), flag_codes=True)
    outputs = _without_rounding(values[kept], targets, labels)
    subjects = _subjects(groups, kept, subspace, outputs.astype(np.float32), targets)
    count = len(kept) if subjects is None else int(subjects.max()) + 1
    with jax.enable_x64(True):
        found = jax.device_get(_measure(outputs, subspace.unnamed(), subjects, targets, count))
    if np.isnan(found.leakage):
        raise too_few_rows(len(outputs))

    def explained(what: Any, by: np.ndarray = found.pulled) -> float:
        return max(probe(by, subjects, what, forest=forest)[0] for forest in (False, True))

    preserved, cost = {} if targets is None else {"target": explained(found.targets)}, None
    if found.basis.given.shape[1]:
        preserved["given"] = explained(found.basis.given)
    if before is not None:
        earlier = np.asarray(check.rows("before", before, (1, 2)))[kept]
        cost = (
            explained(found.targets, _without_rounding(earlier, targets, labels)),
            preserved["target"],
        )

    parts, constant = nuisances(subspace), not np.ptp(outputs, axis=0).any()
    named = list(zip(_names(nuisance, len(parts)), parts, strict=True))
    averaged = {name: column[kept] for name, column in rates(y, decisions, classes).items()}
    low, high = interval(found.r2, found.rank, found.freedom, outputs.shape[1])
    leakage, probed = float(found.leakage), (found.pulled, subjects, found.basis.nuisance)
    report = Audit(
        rows=len(kept),
        subjects=count,
        far_rows=len(values) - len(kept),
        leakage=leakage,
        interval=(0.0, 0.0) if constant else (min(low, leakage), max(high, leakage)),
        worst_gap=float(found.gap) if np.isfinite(found.gap) else None,
        groups=by_group(named, {"mean": outputs[:, found.worst]} | averaged, found.gaps),
        linear_probe=probe(*probed, found.basis.given)[1],
        probe=probe(*probed, found.basis.given, forest=True)[1],
        preserved=preserved,
        confounding=None if found.confounding is None else float(found.confounding),
        cost=cost,
        constant=constant,
    )
    verdict, reason = "inconclusive", UNMEASURABLE
    if found.rank or constant:
        curved = curved_leakage(outputs, subspace, subjects)
        verdict, reason = decide(report, budget, found.freedom, curved, outputs.shape[1] > 1)
    if pulled := int((found.pulled != outputs).any(axis=1).sum()):
        reason += f" (far outputs, in {pulled} of the rows, are pulled in if that shows more)"
    return dataclasses.replace(report, verdict=verdict, reason=reason)


class _Measured(NamedTuple):
    basis: NuisanceBasis
    pulled: Any
    """The outputs, with the far ones pulled in. Likewise the targets."""
    targets: Any
    worst: Any
    """The output that leaks most. The next two are its own."""
    r2: Any
    leakage: Any
    gaps: Any
    gap: Any
    rank: Any
    freedom: Any
    """How many independent rows these are worth."""
    confounding: Any


@program()
def _measure(
    outputs: Any, subspace: Subspace, subjects: Any, targets: Any, count: int
) -> _Measured:
    basis = NuisanceBasis.of(subspace, len(outputs), outputs.dtype)
    evidence, confounding = Evidence.of_columns(basis, outputs, subjects), None
    if targets is not None:
        targets = pulled_in(targets, basis.counted)
        variance = targets.var(axis=0).sum()
        share = basis.explained(targets).sum() * safe_rsqrt(variance, variance > 0) ** 2
        confounding = basis.adjusted(share)
    worst, gaps, (rank, freedom) = evidence.r2.argmax(), evidence.gaps[:, 0], basis.freedom
    r2, noise = evidence.r2[0, worst], evidence.noise[0, worst]
    # Repeated subjects, or unequal spreads, make the rows worth fewer.
    worth = jnp.where(noise > 0, rank + rank * (1 - r2) / noise, jnp.inf)
    freedom = jnp.maximum(jnp.minimum(freedom - len(outputs) + count, worth), rank + 1)
    figures = r2, basis.adjusted(r2), gaps, basis.worst(gaps).max(), rank, freedom
    return _Measured(
        basis, pulled_in(outputs, basis.counted), targets, worst, *figures, confounding
    )


def _subjects(groups: Any, kept: np.ndarray, subspace: Subspace, *tables: Any) -> Any:
    """Codes, or None if each row stands alone. Without `groups`, a row's copies are a subject."""
    if groups is not None:
        return repeated(factorize("groups", groups)[0][kept])
    tables += tuple(part.data for part in throughout(subspace))
    return repeated(originals([np.asarray(table) for table in tables if table is not None]))


def _targets(y: Any, labels: bool) -> np.ndarray:
    """As columns of numbers, one-hot for labels."""
    if labels or np.asarray(y).dtype.kind not in "fiu":
        codes, names = factorize("y", np.ravel(y))
        return np.eye(len(names))[codes]
    return np.asarray(check.rows("y", y, (1, 2)), float).reshape(len(y), -1)


def _without_rounding(values: np.ndarray, targets: np.ndarray | None, labels: bool) -> np.ndarray:
    """As float64 columns, made constant where they vary by rounding error alone."""
    outputs = values.reshape(len(values), -1).astype(float)
    size = np.abs(outputs).max(axis=0)
    # Shorting can cancel a prediction down to the rounding error of the target that it came from.
    if labels:
        size = np.maximum(size, 1)
    elif targets is not None and targets.shape == outputs.shape:
        size = np.maximum(size, np.abs(targets).max(axis=0))
    rounding = float(np.finfo(values.dtype if values.dtype.kind == "f" else float).eps) ** 0.75
    return np.where(np.ptp(outputs, axis=0) > rounding * size, outputs, outputs[0])


def _names(nuisance: Any, count: int) -> list[Any]:
    """What pandas calls each column of the nuisance, or else its position."""
    if isinstance(nuisance := as_pandas(nuisance), pd.DataFrame):
        return list(nuisance.columns)
    if isinstance(nuisance, pd.Series) and nuisance.name is not None:
        return [nuisance.name]
    return list(range(count))
