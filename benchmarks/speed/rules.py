"""Many rules, each with a file source and a table in one PostgreSQL, against one rule with as many rows."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from ..postgres import local_postgres
from .engines import Engine, staged
from .figures import TIMES, Figure, Figures
from .load import require
from .wire import wait_for

_ROWS_PER_RULE = 100
_CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'holdback'"


@dataclass
class _Run:
    seconds: float = 0
    threads: int = 0
    connections: int = 0
    megabytes: float = 0
    stop_s: float = 0


def _config(folder: Path, url: str, rules: int, rows: int) -> str:
    toml = ""
    for rule in range(rules):
        export = folder / f"{rule}.csv"
        export.write_text("id,title,cents\n" + "".join(f"sku-{n},Mug of shop {rule},{n}\n" for n in range(rows)))
        toml += f'[rules.shop-{rule}]\nsource = {{kind = "file", path = "{export}"}}\n'
        toml += f'target = {{kind = "sql", url = "{url}", table = "shop_{rule}"}}\n'
    return toml


def _watch(worker: Engine, database: sa.Connection, rows: int, run: _Run) -> bool:
    """Note the peaks. True once the tables have followed their rules through all the rows."""
    worker.log()
    run.threads = max(run.threads, len(os.listdir(f"/proc/{worker.process.pid}/task")))
    run.connections = max(run.connections, database.exec_driver_sql(_CONNECTIONS).scalar_one())
    with suppress(sa.exc.ProgrammingError):
        return bool(database.exec_driver_sql("SELECT sum(seq) FROM holdback_positions").scalar() == rows)
    return False


def _measure(brokers: str, rules: int, rows: int, *, on_kafka: bool) -> _Run:
    run = _Run()
    with (
        local_postgres() as url,
        staged(brokers) as stage,
        sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as database,
    ):
        worker = stage.serve(_config(stage.folder, url, rules, rows), on_kafka=on_kafka)
        worker.wait_ready()
        started = time.monotonic()
        wait_for(lambda: _watch(worker, database, rules * rows, run), "the tables to be filled", 0.1)
        run.seconds, run.megabytes = time.monotonic() - started, worker.peak_megabytes()
        complaints = [line for line in worker.log().splitlines() if " INFO " not in line and line[:2] == "20"]
        started = time.monotonic()
        worker.process.terminate()
        require("the worker's exit status", worker.process.wait(), 0)
        run.stop_s = time.monotonic() - started
        require("the worker's warnings and errors", complaints, [])
        for rule in range(rules):
            right = f"data->>'title' = 'Mug of shop {rule}' AND id = 'sku-' || (data->>'cents') AND deleted_at IS NULL"
            found = database.exec_driver_sql(f"SELECT count(*), count(*) FILTER (WHERE {right}) FROM shop_{rule}")
            require(f"the rows, and the right rows, of rule {rule}", tuple(found.one()), (rows, rows))
    return run


def many_rules(brokers: str, size: int) -> Figures:
    rules = size // 1000
    for log, on_kafka in (("Embedded", False), ("Kafka", True)):
        one = _measure(brokers, 1, rules * _ROWS_PER_RULE, on_kafka=on_kafka)
        many = _measure(brokers, rules, _ROWS_PER_RULE, on_kafka=on_kafka)
        yield Figure(f"{log}: one rule of {rules * _ROWS_PER_RULE:,} rows", one.seconds, "s")
        yield Figure(
            f"{rules:,} rules of {_ROWS_PER_RULE} rows, against that", many.seconds / one.seconds, TIMES, at_most=5
        )
        yield Figure(f"Threads beyond the one rule's {one.threads}", many.threads - one.threads, "threads", at_most=50)
        yield Figure("Connections to the database", many.connections, "connections", at_most=10)
        yield Figure("Peak memory", many.megabytes, "MB", at_most=1000)
        yield Figure("From SIGTERM to the exit", many.stop_s, "s", at_most=10)
