"""A progress bar on standard error, drawn only on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Progress(Protocol):
    def __call__(self, doing: str, fraction: float | None = None) -> None: ...


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda doing, fraction=None: None
        return

    from rich import console, progress

    columns = (
        progress.BarColumn(24),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("Starting", total=None)

        def show(doing: str, fraction: float | None = None) -> None:
            # `update(total=None)` would keep the old total, so it is set directly.
            bar.tasks[0].total = None if fraction is None else 1
            bar.update(task, description=doing, completed=fraction or 0)

        yield show
