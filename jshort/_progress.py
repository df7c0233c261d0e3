"""Progress reports from the drivers."""

import contextlib
from collections.abc import Callable, Iterator

Report = Callable[[int, int | None], None]
Progress = bool | Report
"""True shows a bar on standard error. A function is called with the work done and the total."""


@contextlib.contextmanager
def reporting(progress: Progress, description: str) -> Iterator[Report]:
    if not progress or callable(progress):
        yield progress or (lambda done, total: None)
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True)) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
