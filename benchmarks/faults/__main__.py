"""Runs rows of the fault suite, and prints their table in Markdown."""

import os
import shutil
import signal
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path

import click

from holdback.admin.cli.broker.local_kafka import LocalKafka

from .rows import BY_NAME, SUITE
from .trial import INTERRUPTED, Result, Row, run_row

_HEADINGS = (
    *("Row", "Outcomes", "Lost", "Duplicated", "Wrong", "Gaps", "Past limit", "Late grants"),
    *("Silence", "Result", "What happened"),
)


def table(results: list[Result]) -> str:
    lines = [list(_HEADINGS), ["---"] * len(_HEADINGS)]
    for result in results:
        counts = ["-"] * 6 if result.counts is None else map(str, astuple(result.counts))
        ending = [f"{result.longest_silence_s:.1f} s", "ok" if result.passed else "FAILED", "; ".join(result.evidence)]
        lines.append([result.name, f"{result.outcomes:,}", *counts, *ending])
    widths = [*(max(len(line[column]) for line in lines) for column in range(len(_HEADINGS) - 1)), 0]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


@click.command(epilog=f"Rows: {', '.join(BY_NAME)}.")
@click.argument("names", metavar="[ROW]...", nargs=-1, type=click.Choice(list(BY_NAME)))
@click.option("--seed", default=1, show_default=True, help="Fixes the load and the choice of faults.")
@click.option("--jobs", default=1, type=click.IntRange(1), show_default=True, help="How many rows run at once.")
@click.option("--brokers", metavar="HOST:PORT", help="A Kafka for the rows that harm no broker.  [default: start one]")
def main(names: tuple[str, ...], seed: int, jobs: int, brokers: str | None) -> None:
    """Run the named rows, or all but the soak, on real Kafka. Exits with 1 if any fails."""
    rows = [BY_NAME[name] for name in dict.fromkeys(names)] or list(SUITE)
    folder = Path(tempfile.mkdtemp(prefix="holdback-faults-"))
    # These brokers live for minutes, and Java's optimising compiler would cost more than it saved.
    os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
    # Each row then ends at its next wait, and takes its processes with it.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: INTERRUPTED.set())

    def run(row: Row) -> Result:
        try:
            result = run_row(row, seed, brokers or "", folder / row.name)
        except Exception:
            result = Result(row.name, problems=[traceback.format_exc()])
        click.echo("\n  ".join([f"{row.name}: {'ok' if result.passed else 'FAILED'}", *result.problems]), err=True)
        return result

    with ExitStack() as held:
        if brokers is None and not all(row.nodes for row in rows):
            brokers = held.enter_context(
                LocalKafka(folder / "kafka", properties={"log.cleaner.backoff.ms": 1000})
            ).brokers
        results = list(held.enter_context(ThreadPoolExecutor(jobs)).map(run, rows))
    click.echo(table(results))
    if not all(result.passed for result in results):
        sys.exit(f"The workers' logs and disks are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
