"""`holdback sync` from its start to its exit: alone, beside another installation, and beside dlt."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import psycopg

from ..postgres import local_postgres
from .figures import TIMES, Figure, Figures
from .load import require
from .peers.environment import own_environment

DLT = ("dlt[postgres]==1.31.0", "pandas==3.1.2", "pyarrow==27.0.0")

_ON_DLT = Path(__file__).parent / "peers" / "on_dlt.py"
_ROUNDS = 3
_TABLE = "CREATE TABLE shop (id text PRIMARY KEY, title text, cents bigint, deleted_at timestamptz)"
_LOADS = ("first load", "unchanged load")
_DLT_WAYS = {"rows": "dlt", "arrow": "dlt with Arrow and COPY"}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def _run(folder: Path, *command: str | Path) -> Cost:
    """The command must succeed."""
    started = time.monotonic()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            process.kill()
    require(f"the exit status of {command}", status, 0)
    return Cost(time.monotonic() - started, usage.ru_maxrss / 1000)


@contextmanager
def _project(records: int, target: str) -> Iterator[Path]:
    """A folder with an export and a rule for it. `target` has the keys of the rule's target, but for its table."""
    with tempfile.TemporaryDirectory(prefix="holdback-speed-") as name:
        folder = Path(name)
        with (folder / "export.csv").open("w") as export:
            export.write("id,title,cents\n")
            export.writelines(f"sku-{n},Enamel mug,{n}\n" for n in range(records))
        (folder / "holdback.toml").write_text(
            '[rules.shop]\nsource = {kind = "file", path = "export.csv", id = "id"}\n'
            f'target = {{kind = "sql", table = "shop", {target}}}\n'
        )
        yield folder


def _into_sqlite(python: str, records: int, *then: Sequence[str]) -> list[Cost]:
    """Of a first load, and of each command after it."""
    with _project(records, 'url = "sqlite:///target.db"') as folder:
        costs = [_run(folder, python, "-m", "holdback", *words) for words in (("sync", "shop"), *then)]
        with closing(sqlite3.connect(folder / "target.db")) as target:
            right = "id = 'sku-' || json_extract(data, '$.cents') AND deleted_at IS NULL"
            found = target.execute(f"SELECT count(*), sum({right}) FROM shop").fetchone()
        require("the target's rows, and those that are right", found, (records, records))
        return costs


def cron_sync(brokers: str, size: int, *, against: str | None = None) -> Figures:
    """`against` is the Python of another installation of Holdback."""
    (tenth,) = _into_sqlite(sys.executable, size // 10)
    whole, again, verify = _into_sqlite(sys.executable, size, ("sync", "shop"), ("target", "verify", "shop"))
    yield Figure(f"`holdback sync` of {size:,} rows, from CSV into SQLite", size / whole.seconds, "rows/s")
    yield Figure("Its time against that of a tenth as many", whole.seconds / tenth.seconds, TIMES, at_most=12)
    yield Figure("Its peak memory", whole.megabytes, "MB", at_most=1000)
    yield Figure("The same export again", size / again.seconds, "rows/s")
    yield Figure("`holdback target verify` of them, against the sync", verify.seconds / whole.seconds, TIMES, at_most=1)
    yield Figure("Its peak memory", verify.megabytes, "MB", at_most=500)
    if against is not None:
        # The two take turns, and the best round of each counts.
        pythons = (against, sys.executable)
        rounds = [[_into_sqlite(python, size // 5, ("sync", "shop")) for python in pythons] for _ in range(_ROUNDS)]
        for index, load in enumerate(_LOADS):
            theirs, ours = (min(costs[side][index].seconds for costs in rounds) for side in (0, 1))
            name = f"The rate of the {load} of {size // 5:,}, against the other installation's"
            yield Figure(name, theirs / ours, TIMES, at_least=2)


def _into_postgres(url: str, records: int, way: str) -> list[float]:
    """The seconds of each of `_LOADS`, into a schema that is named for the way. The table is checked after each."""
    plain_url, seconds = url.replace("+psycopg", ""), []
    columns = 'columns = {title = "title", cents = "cents"}'
    with (
        _project(records, f'url = "{url}", {columns}') as folder,
        psycopg.connect(plain_url, autocommit=True) as database,
    ):
        database.execute(f"DROP SCHEMA IF EXISTS {way}, {way}_staging CASCADE")
        command: list[str | Path] = [sys.executable, "-m", "holdback", "sync", "shop"]
        if way in _DLT_WAYS:
            # dlt insists on a password.
            command = [own_environment("dlt-1.31.0", *DLT), _ON_DLT, plain_url.replace("@", ":unused@"), way]
        else:
            database.execute("CREATE SCHEMA public")
            database.execute(_TABLE)
        for load in _LOADS:
            database.execute("CHECKPOINT")
            seconds.append(_run(folder, *command).seconds)
            right = "count(DISTINCT id) FILTER (WHERE id = 'sku-' || cents AND title = 'Enamel mug')"
            found = database.execute(f"SELECT count(*), {right} FROM {way}.shop").fetchone()
            require(f"the rows of {way}.shop after the {load}, and those that are right", found, (records, records))
    return seconds


def beside_dlt(brokers: str, size: int) -> Figures:
    """They take turns, and the best round of each counts."""
    records = size // 5
    with local_postgres() as url:
        rounds = [{way: _into_postgres(url, records, way) for way in ("public", *_DLT_WAYS)} for _ in range(_ROUNDS)]
    for index, load in enumerate(_LOADS):
        rates = {way: records / min(each[way][index] for each in rounds) for way in rounds[0]}
        yield Figure(f"`holdback sync`, {load} of {records:,} rows", rates["public"], "rows/s")
        for way, name in _DLT_WAYS.items():
            yield Figure(name, rates[way], "rows/s")
            yield Figure(f"Holdback against {name}", rates["public"] / rates[way], TIMES, at_least=1)
