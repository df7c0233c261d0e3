"""The demo's result on one page: the trap, what was learned, and what it bought."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jshort.demo.ink import CLASSES, Images
from jshort.demo.study import LEARNED, SplitResult, collect

ACCENT, MUTED = "#0b6e99", "#b4bcc2"


def draw(outcomes: list[SplitResult]) -> Figure:
    figure = Figure(figsize=(13, 4), layout="constrained")
    axes = figure.subplot_mosaic(
        [["train", "keep", "accuracy"], ["test", "keep", "accuracy"]],
        width_ratios=[1.15, 1, 1.15],
        gridspec_kw={"wspace": 0.06},
    )
    data = outcomes[0].data
    _draw_digits(axes["train"], data.train, "In training, the ink gives the digit away")
    _draw_digits(axes["test"], data.test, "In validation and test, the ink is random")
    axes["train"].set_title("1. The trap", loc="left", fontweight="bold")
    _draw_keep(axes["keep"], collect(outcomes, "keep"))
    _draw_accuracy(axes["accuracy"], collect(outcomes, "accuracy"))
    return figure


def _draw_digits(ax: Axes, images: Images, caption: str) -> None:
    spaced = np.pad(images.x, ((0, 0), (1, 1), (0, 0), (0, 0)))
    columns = [np.vstack(list(spaced[images.labels == digit][:3])) for digit in range(CLASSES)]
    ax.imshow(np.hstack(columns), interpolation="nearest")
    ax.set(xticks=[], yticks=[], xlabel=caption, anchor="N")


def _draw_keep(ax: Axes, keep: dict[str, np.ndarray]) -> None:
    medians = {name: float(np.median(values)) for name, values in keep.items()}
    _draw_bars(ax, keep, medians, min(medians, key=medians.__getitem__), "{:.2f}")
    ax.axvline(0, color="k", linewidth=0.8)
    ax.set_xlim(right=1.1)
    ax.set_xlabel("Share kept (below 0 is reversed). Bar: median; dots: splits")
    ax.set_title("2. Which candidate to remove", loc="left", fontweight="bold")


def _draw_accuracy(ax: Axes, accuracy: dict[str, np.ndarray]) -> None:
    means = {name: float(values.mean()) for name, values in accuracy.items()}
    _draw_bars(ax, accuracy, means, LEARNED, "{:.2f}")
    ax.set(
        xlim=(0, 1.1), xticks=np.linspace(0, 1, 6), xlabel="Test accuracy. Bar: mean; dots: splits"
    )
    ax.set_title("3. What that buys", loc="left", fontweight="bold")


def _draw_bars(
    ax: Axes, values: dict[str, np.ndarray], bars: dict[str, float], chosen: str, form: str
) -> None:
    colours = [ACCENT if name == chosen else MUTED for name in bars]
    ax.barh(list(bars), list(bars.values()), height=0.6, color=colours)
    for row, (name, dots) in enumerate(values.items()):
        ax.plot(dots, np.full(len(dots), row), "k.", markersize=4)
        ax.annotate(
            form.format(bars[name]),
            (max(dots.max(), 0), row),
            xytext=(6, 0),
            textcoords="offset points",
            va="center",
            fontweight="bold" if name == chosen else None,
        )
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
