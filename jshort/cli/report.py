"""The audit and the trade-off plot as one HTML page, which needs no other file."""

import base64
import io
from html import escape

import pandas as pd
from matplotlib.figure import Figure

from jshort.plots import tradeoff
from jshort.tables.model import TableModel

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em 1.2em .2em 0; border-bottom: 1px solid #ddd; text-align: left }
img { width: 44em; max-width: 100% }
"""


def page(model: TableModel, source: str, notes: list[str], tables: dict[str, pd.DataFrame]) -> str:
    title = escape(f"Predicting {model.target} from {source}")
    parts = [
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{title}</title>',
        f"<style>{STYLE}</style>\n<h1>{title}</h1>\n<ul>",
        *(f"<li>{escape(note)}</li>" for note in notes),
        "</ul>",
        _plot(model) if hasattr(model.estimator, "cv_results_") else "",
        *(
            f"<h2>{escape(heading)}</h2>\n{frame.to_html(index=False, border=0, escape=True)}"
            for heading, frame in tables.items()
        ),
        "</html>\n",
    ]
    return "\n".join(parts)


def _plot(model: TableModel) -> str:
    """It holds none of the table's text, in which matplotlib would read $ as mathematics."""
    figure, image = Figure(figsize=(7, 4), layout="constrained"), io.BytesIO()
    tradeoff(model.estimator, ax=figure.subplots())
    figure.savefig(image, format="png", dpi=150)
    data = base64.b64encode(image.getvalue()).decode()
    return (
        "<h2>Error against leakage, in cross-validation</h2>\n"
        f'<img alt="Each setting by leakage and error" src="data:image/png;base64,{data}">'
    )
