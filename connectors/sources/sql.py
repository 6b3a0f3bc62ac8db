"""An SQL query as a source."""

import math
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from ...schemas.field_names import field_name
from ...schemas.jsontext import dumps, loads
from ..transport.database import UrlError, cause_of, parse_url, shared_engine, sqlite_file
from .base import Export, Found, Origin, Row, Rows, stamp
from .config import SqlConfig
from .errors import SourceError, check_running, quoted
from .shape import Shape, read_time
from .snapshot import Snapshot

_FETCH_ROWS = 1000
_PLAIN = frozenset({str, int, bool, type(None)})


class SqlOrigin(Origin):
    can_check = True

    def __init__(self, config: SqlConfig) -> None:
        self._config = config
        self.shape = Shape(config)
        self.check_is_lookup = config.check_query is not None
        self.name = "the database"
        place: tuple[str | None, ...] = ()
        # A URL that cannot be used fails each read, where it is reported.
        with suppress(UrlError):
            url = self._url()
            place = url.host, url.database
        self.scope = ("sql", place, config.query.split(), *sorted(config.parameters.items()))

    @contextmanager
    def open(self, stopping: threading.Event) -> Iterator[Export]:
        config, began = self._config, stamp()
        with self._connect(stopping) as (connection, snapshot):

            def run_queries() -> tuple[object, sa.CursorResult[Any]]:
                loaded = self._execute(connection, config.as_of_query).scalar() if config.as_of_query else None
                result = self._execute(connection, config.query.strip().removesuffix(";"), yield_per=_FETCH_ROWS)
                return loaded, snapshot.results.enter_context(result)

            def rows() -> Rows:
                yield from enumerate(_rows(result, self.shape), 1)
                snapshot.verify()

            loaded, result = snapshot.take(run_queries)
            made = stamp(read_time(loaded)) if config.as_of_query else began
            self.shape.require(list(result.keys()))
            yield Export(rows(), *made, self.shape)

    def look_up(self, ids: Collection[str], stopping: threading.Event) -> Iterator[Found]:
        if self._config.check_query is None:
            yield from self.scan_for(ids, stopping)
            return
        query, in_scope = sa.text(self._config.check_query), self._config.check_predicate == "listing"
        with self._connect(stopping) as (connection, snapshot):

            def answer(record_id: str) -> Found:
                check_running(stopping)
                try:
                    return Found(record_id, self._finds(connection, query, record_id), in_scope)
                except SourceError as error:
                    return Found(record_id, error, in_scope)

            yield from snapshot.take(lambda: [answer(record_id) for record_id in ids])

    def _execute(self, connection: sa.Connection, query: str, **options: int) -> sa.CursorResult[Any]:
        if not self._config.parameters:
            return connection.exec_driver_sql(query, execution_options=options)
        return connection.execute(sa.text(query), self._config.parameters, execution_options=options)

    def _finds(self, connection: sa.Connection, query: sa.TextClause, record_id: str) -> bool:
        parts = self.shape.parts(record_id)
        parts |= {field_name(name): part for name, part in parts.items()}
        try:
            # One id that the column's type cannot hold must not spoil the transaction for the others.
            with connection.begin_nested(), connection.execute(query, self._config.parameters | parts) as result:
                self.shape.require_condition(list(result.keys()))
                return any(not self.shape.is_deleted(row) for row in _rows(result, self.shape))
        except sa.exc.DataError as error:
            raise SourceError(self._explain(error)) from None

    @contextmanager
    def _connect(self, stopping: threading.Event) -> Iterator[tuple[sa.Connection, Snapshot]]:
        try:
            with shared_engine(self._resolved_url()) as engine, engine.connect() as connection:
                connection.execution_options(no_parameters=True)
                snapshot = Snapshot(connection, self._config.timeout, stopping)
                with snapshot.results:
                    yield connection, snapshot
        except UrlError as error:
            raise SourceError(str(error)) from None
        except sa.exc.SQLAlchemyError as error:
            raise SourceError(self._explain(error)) from None

    def _url(self) -> sa.URL:
        return parse_url(self._config.url.get_secret_value())

    def _resolved_url(self) -> sa.URL:
        url = self._url()
        if url.get_backend_name() == "sqlite":
            url = url.set(database=str(sqlite_file(url, self._config.folder, must_exist=True)))
        return url

    def _explain(self, error: sa.exc.SQLAlchemyError) -> str:
        cause = cause_of(error, self._url())
        return "the query ran past its timeout, or was stopped" if cause == "interrupted" else quoted(cause, 300)


def _rows(result: sa.CursorResult[Any], shape: Shape) -> Iterator[Row]:
    names = [str(name) for name in result.keys()]  # noqa: SIM118
    if twice := next((name for name in names if names.count(name) > 1 and shape.uses(name)), None):
        raise SourceError(f"two columns are named {quoted(twice)}: rename one with AS")
    for values in result:
        yield dict(zip(names, [each if type(each) in _PLAIN else _plain(each) for each in values], strict=True))


def _plain(value: object) -> object:
    """The value as JSON can carry it: a number keeps its digits, and what is not a JSON value becomes text."""
    match value:
        case float() if not math.isfinite(value):
            return str(Decimal(value))
        case Decimal() if not value.is_finite():
            return str(value)
        case str() | int() | float() | Decimal() | None:
            return value
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case bytes() | memoryview():
            return value.hex()
        case date() | time_of_day():
            return value.isoformat()
        case timedelta():
            return loads(dumps(value))
    return str(value)
