"""Many rules, with file sources and tables in one PostgreSQL: declared in the file, or added from a template."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import sqlalchemy as sa

from ..postgres import local_postgres
from .engines import Engine, staged
from .figures import TIMES, Figure, Figures
from .load import require
from .wire import wait_for

_ROWS_PER_RULE = 100
_TIMED = 5
_SETTLE_S = 3
_CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'holdback'"


@dataclass
class _Run:
    seconds: float = 0
    threads: int = 0
    connections: int = 0
    megabytes: float = 0
    stop_s: float = 0


def _export(folder: Path, rule: int, rows: int) -> Path:
    export = folder / f"{rule}.csv"
    export.write_text("id,title,cents\n" + "".join(f"sku-{n},Mug of shop {rule},{n}\n" for n in range(rows)))
    return export


def _complaints(worker: Engine) -> list[str]:
    return [line for line in worker.log().splitlines() if " INFO " not in line and line[:2] == "20"]


def _config(folder: Path, url: str, rules: int, rows: int) -> str:
    toml = ""
    for rule in range(rules):
        export = _export(folder, rule, rows)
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
        complaints = _complaints(worker)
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


def _template(folder: Path, url: str) -> str:
    return f"""[templates.shop]
        variables.shop = "[0-9]+"
        source = {{kind = "file", path = "{folder}/{{{{shop}}}}.csv"}}
        target = {{kind = "sql", url = "{url}", table = "products", scope.shop = "{{{{shop}}}}"}}"""


def _add_from_template(brokers: str, rules: int, *, on_kafka: bool) -> Figures:
    with (
        local_postgres() as url,
        staged(brokers) as stage,
        sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as database,
    ):
        for rule in range(rules):
            _export(stage.folder, rule, _ROWS_PER_RULE)
        worker = stage.serve(_template(stage.folder, url), on_kafka=on_kafka)
        worker.wait_ready()
        http = worker.http()

        def add(rule: int) -> None:
            body = {"template": "shop", "variables": {"shop": str(rule)}}
            http.post(f"/v1/rules/shop-{rule}/commands/rule.add", json=body).raise_for_status()

        def are_filled(added: range) -> bool:
            query = sa.text("SELECT sum(seq) FROM holdback_positions WHERE rule = ANY(:names)")
            with suppress(sa.exc.ProgrammingError):
                seq = database.scalar(query, {"names": [f"shop-{rule}" for rule in added]})
                return bool(seq == len(added) * _ROWS_PER_RULE)
            return False

        def time_adding(added: range) -> float:
            started = time.monotonic()
            with ThreadPoolExecutor(8) as threads:
                list(threads.map(add, added))
            wait_for(lambda: are_filled(added), "the rules' rows", 0.01 if len(added) == 1 else 0.2)
            return time.monotonic() - started

        def time_each(first: int) -> float:
            time.sleep(_SETTLE_S)
            return median(time_adding(range(rule, rule + 1)) for rule in range(first, first + _TIMED))

        with closing(http):
            time_adding(range(1))
            first_s = time_each(1)
            between_s = time_adding(between := range(1 + _TIMED, rules - _TIMED))
            last_s = time_each(rules - _TIMED)
        require("the worker's warnings and errors", _complaints(worker), [])
        right = "data->>'title' = 'Mug of shop ' || shop AND id = 'sku-' || (data->>'cents') AND deleted_at IS NULL"
        found = database.exec_driver_sql(f"SELECT count(*), count(*) FILTER (WHERE {right}) FROM products").one()
        require("the rows, and the right rows", tuple(found), (rules * _ROWS_PER_RULE,) * 2)
        yield Figure(f"{'Kafka' if on_kafka else 'Embedded'}: adding one of the first rules", first_s, "s")
        yield Figure(f"Adding one of the last of {rules:,}, against that", last_s / first_s, TIMES, at_most=2)
        yield Figure(f"Adding the {len(between):,} between, eight at a time", between_s, "s")
        yield Figure("Peak memory", worker.peak_megabytes(), "MB", at_most=1000)


def template_rules(brokers: str, size: int) -> Figures:
    for on_kafka in (False, True):
        yield from _add_from_template(brokers, max(size // 1000, 2 + 2 * _TIMED), on_kafka=on_kafka)
