"""The command, with the short selection of rows; and the checks that make a row fail."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.faults.__main__ import table
from benchmarks.faults.checker.verdict import Counts
from benchmarks.faults.rows.soak import Usage, measure, still_growing
from benchmarks.faults.trial import Result
from benchmarks.postgres import find_initdb
from tests.support.local import unavailable

SELECTION = ["kill-after-send-rows", "kill-in-job", "bad-input", "targets-mixed", "outbox-restart"]


@pytest.mark.timeout(900)
def test_the_short_selection_ends_with_zeros(brokers):
    """It cannot run in `tmp_path`, which PostgreSQL's user may not enter when the tests run as root."""
    if find_initdb() is None:
        unavailable("PostgreSQL is not installed")
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.faults", "--brokers", brokers, "--jobs", "4", *SELECTION],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines()[2:]]
    assert [(row[0], row[2:8], row[9]) for row in rows] == [(name, ["0"] * 6, "ok") for name in SELECTION]
    assert all(int(row[1].replace(",", "")) > 1000 for row in rows)


@pytest.mark.parametrize(
    "flaw", [{"counts": Counts(gaps=1)}, {"counts": None}, {"evidence": []}, {"problems": ["a worker exited"]}]
)
def test_a_row_fails_on_a_count_on_no_verdict_on_no_evidence_and_on_a_problem(flaw):
    sound = {"name": "row", "counts": Counts(), "evidence": ["killed"]}
    _, _, first, second = table([Result(**sound), Result(**sound | flaw)]).splitlines()
    assert (" ok " in first, " FAILED " in second) == (True, True)


@pytest.mark.parametrize(
    ("leak", "found"),
    [((0, 0, 0), []), ((6, 0, 0), ["memory_mb"]), ((0, 1, 0), ["threads"]), ((0, 0, 1), ["descriptors"])],
)
def test_the_soak_passes_a_warm_up_and_a_spike_but_no_steady_leak(leak, found):
    level = [(100, 20, 30), (150, 30, 40), *[(200, 40, 50)] * 12, (400, 80, 90)]
    samples = [
        Usage(*(now + cycle * more for now, more in zip(one, leak, strict=True))) for cycle, one in enumerate(level)
    ]
    assert still_growing(samples) == found


def test_the_soak_measures_what_a_process_holds():
    program = "import threading; input(); held = b'x' * 50 * 2**20, [open('/dev/null') for _ in range(7)]; "
    program = f"print(); {program} threading.Thread(target=input).start(); print()"
    with subprocess.Popen([sys.executable, "-uc", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        before = measure(child.pid)
        child.stdin.write(b"\n")
        child.stdin.flush()
        child.stdout.readline()
        after = measure(child.pid)
        child.kill()
    assert (after.threads - before.threads, after.descriptors - before.descriptors) == (1, 7)
    assert after.memory_mb - before.memory_mb == pytest.approx(50, abs=3)
