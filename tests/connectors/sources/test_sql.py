import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
import sqlalchemy as sa

from holdback.connectors.sources import snapshot
from tests.support.sources import answers, read, source


def execute(url, *statements):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def with_people(url):
    execute(
        url,
        "CREATE TABLE people (id integer, name text, team text, active boolean)",
        "INSERT INTO people VALUES (1, 'Al', 'ops', true), (2, 'Bo', 'ops', false), (3, 'Cy', 'dev', true)",
    )
    return url


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def url(request, tmp_path):
    if request.param == "sqlite":
        return with_people(f"sqlite:///{tmp_path}/hr.db")
    return with_people(request.getfixturevalue("postgres_url"))


OPS = "SELECT * FROM people WHERE team LIKE 'op%' AND name <> ':x' ORDER BY id;"
BY_ID = "SELECT * FROM people WHERE id = :id"


def test_a_query_is_a_listing_and_each_read_a_new_export(url):
    first = read("sql", url=url, query=OPS, deleted_when={"active": False}, fields=["name"])
    assert (first.problem, first.records) == ("", {"1": {"name": "Al"}})
    assert read("sql", url=url, query=OPS).summary.watermark > first.summary.watermark


def test_a_copy_is_one_export_until_it_is_loaded_again(url):
    start = read("sql", url=url, query=OPS, as_of_query="SELECT '2025-03-03 06:00:00'").events[0]
    assert start["watermark"] == start["as_of"] == "2025-03-03T06:00:00Z"
    assert "is not a time" in read("sql", url=url, query=OPS, as_of_query="SELECT NULL").problem


def test_a_query_that_is_wrong_lists_nothing_and_changes_nothing(url):
    for query, cause in {
        "SELECT * FROM persons": "persons",
        "SELECT name FROM people WHERE false": "there is no column 'id'; the columns are 'name'",
        "SELECT id, name AS id FROM people": "two columns are named 'id'",
        "DELETE FROM people RETURNING id": "the database: ",
    }.items():
        result = read("sql", url=url, query=query)
        assert cause in result.problem
        assert result.ids == []
    assert read("sql", url=url, query=OPS).ids == ["1", "2"]


def test_checks_run_the_query_again_under_its_predicate(url):
    opened = source("sql", url=url, query=OPS, deleted_when={"active": False})
    assert answers(opened, "1", "2", "3", "1", "' OR 1=1") == ["present", "absent", "absent", "present", "absent"]
    execute(url, "DROP TABLE people")
    assert answers(opened, "1", "9") == ["error", "error"]


def test_checks_go_by_the_row_that_on_duplicate_chooses(url):
    options = {"url": url, "query": OPS, "id": "team", "deleted_when": {"active": False}}
    assert answers(source("sql", **options, on_duplicate="first"), "ops") == ["present"]
    assert answers(source("sql", **options, on_duplicate="last"), "ops") == ["absent"]


def test_unused_columns_may_share_a_name(url):
    result = read("sql", url=url, query="SELECT id, name, team AS x, active AS x FROM people", fields="name")
    assert (result.problem, result.records["1"]) == ("", {"name": "Al"})


def test_checks_match_folded_and_composite_ids(url):
    options = {"url": url, "query": OPS, "id": ["team", "name"], "fold_case": True}
    assert answers(source("sql", **options), "ops|al", "dev|cy") == ["present", "absent"]
    by_parts = "SELECT 1 FROM people WHERE team = :team AND lower(name) = :name"
    found = answers(source("sql", **options, check_query=by_parts), "dev|cy", "dev|al", "dev")
    assert found == ["present exists", "absent exists", "error"]


def test_a_check_query_asks_exists_unless_it_is_said_to_be_in_scope(url):
    options = {"url": url, "query": OPS, "check_query": BY_ID, "deleted_when": {"active": False}}
    assert answers(source("sql", **options), "3", "2") == ["present exists", "absent exists"]
    assert answers(source("sql", **options, check_predicate="listing"), "9") == ["absent"]


def test_a_check_query_that_finds_nobody_proves_nothing(url):
    opened = source("sql", url=url, query=OPS, check_query="SELECT 1 FROM people WHERE name = :id")
    results, problems = opened.check_all([{"id": "9"}])
    assert results[0].answer == "error"
    assert problems == ["the database: the check does not find '1', which is listed, so it proves no absence"]


def test_a_slow_query_ends_at_its_timeout(url):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2e8) SELECT max(i) AS id FROM n"
    assert "timeout" in read("sql", url=url, query=endless, timeout="100ms").problem


def test_one_id_that_the_column_cannot_hold_spoils_no_other_check(postgres_url):
    opened = source("sql", url=with_people(postgres_url), query=OPS, check_query=BY_ID)
    assert answers(opened, "1'; DROP TABLE people", "1") == ["error", "present exists"]


def test_rows_are_streamed_and_a_failure_midway_is_not_complete(postgres_url):
    result = read("sql", url=postgres_url, query="SELECT n AS id, 1 / (2500 - n) FROM generate_series(1, 3000) n")
    assert "division by zero" in result.problem
    assert 1000 <= len(result.ids) < 2500


def test_a_read_sees_one_moment(postgres_url):
    execute(postgres_url, "CREATE TABLE t AS SELECT generate_series(1, 5000) AS id")
    events = iter(source("sql", url=postgres_url, query="SELECT id FROM t").read())
    next(events), next(events)
    execute(postgres_url, "DELETE FROM t")
    assert {"count": 5000, "complete": True}.items() <= list(events)[-1].items()


FILL = "INSERT INTO {} SELECT generate_series(1, 50)"
RELOAD = f"TRUNCATE t; {FILL.format('t')}"
VIEW = "CREATE VIEW v AS SELECT * FROM t"
FUNCTION = "CREATE FUNCTION f() RETURNS SETOF t STABLE LANGUAGE plpgsql AS 'BEGIN RETURN QUERY SELECT * FROM t; END'"
SPARE = "CREATE TABLE spare (id integer)"
PARTITIONED = "CREATE TABLE p (id integer) PARTITION BY RANGE (id); ALTER TABLE p ATTACH PARTITION t DEFAULT"


def during(url, change, action):
    """What `action` gives if `change` commits while it waits for a lock."""
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    with ThreadPoolExecutor(1) as pool:
        with engine.begin() as connection:
            connection.exec_driver_sql(change)
            future = pool.submit(action)
            while not connection.exec_driver_sql(waiting).scalar():
                assert not future.done(), future.result()
                time.sleep(0.005)
        return future.result()


@pytest.mark.parametrize(
    ("setup", "name", "change"),
    [
        (SPARE, "t", RELOAD),
        (SPARE, "t", "ALTER TABLE t ALTER id TYPE bigint"),
        (SPARE, "t", "CREATE TABLE n AS TABLE t; DROP TABLE t; ALTER TABLE n RENAME TO t"),
        (SPARE, "t", f"{FILL.format('spare')}; ALTER TABLE t RENAME TO old; ALTER TABLE spare RENAME TO t"),
        (VIEW, "v", RELOAD),
        (f"{VIEW}; {SPARE}", "v", f"{FILL.format('spare')}; CREATE OR REPLACE VIEW v AS TABLE spare"),
        (FUNCTION, "f()", RELOAD),
        (PARTITIONED, "p", RELOAD),
        (
            f"{PARTITIONED}; {SPARE}",
            "p",
            f"{FILL.format('spare')}; ALTER TABLE p DETACH PARTITION t; ALTER TABLE p ATTACH PARTITION spare DEFAULT",
        ),
        ("CREATE MATERIALIZED VIEW m AS TABLE t WITH NO DATA", "m", "REFRESH MATERIALIZED VIEW m"),
    ],
)
def test_a_table_that_is_replaced_while_the_read_waits_is_read_whole(postgres_url, setup, name, change):
    execute(postgres_url, "CREATE TABLE t (id integer)", FILL.format("t"), setup)
    result = during(postgres_url, change, lambda: read("sql", url=postgres_url, query=f"SELECT id FROM {name}"))
    assert (result.problem, len(result.ids)) == ("", 50)


@pytest.mark.parametrize("check_query", [None, "SELECT 1 FROM t WHERE id = :id"])
def test_a_check_during_a_reload_finds_the_record(postgres_url, check_query):
    execute(postgres_url, "CREATE TABLE t (id integer)", FILL.format("t"))
    opened = source("sql", url=postgres_url, query="TABLE t", check_query=check_query, check_predicate="listing")
    assert during(postgres_url, RELOAD, lambda: answers(opened, "7", "99")) == ["present", "absent"]


def test_a_read_that_runs_out_of_attempts_is_not_complete(postgres_url, monkeypatch):
    monkeypatch.setattr(snapshot, "ATTEMPTS", 1)
    execute(postgres_url, "CREATE TABLE t (id integer)")
    result = during(postgres_url, RELOAD, lambda: read("sql", url=postgres_url, query="TABLE t"))
    assert "'t' was truncated, rewritten or replaced" in result.problem


@pytest.mark.parametrize(("change", "complete"), [(RELOAD, False), ("GRANT SELECT ON first TO PUBLIC", True)])
def test_a_table_that_is_reached_late_is_verified_too(postgres_url, change, complete):
    execute(postgres_url, "CREATE TABLE t (id integer)", FILL.format("t"), FUNCTION)
    execute(postgres_url, "CREATE TABLE first AS SELECT generate_series(100, 3000) AS id")
    reading = source("sql", url=postgres_url, query="TABLE first UNION ALL SELECT * FROM f()").read()
    next(events := iter(reading))
    execute(postgres_url, change)
    assert list(events)[-1]["complete"] == complete


def test_a_reload_that_was_rolled_back_spoils_no_read(postgres_url):
    execute(postgres_url, "CREATE TABLE t (id integer)", FILL.format("t"))
    with pytest.raises(sa.exc.DataError):
        execute(postgres_url, "TRUNCATE t", "SELECT 1 / 0")
    assert read("sql", url=postgres_url, query="TABLE t").summary.count == 50


def test_postgres_values_arrive_unaltered(postgres_url):
    values = {
        "12345678901234567890.123456789012345678::numeric": Decimal("12345678901234567890.123456789012345678"),
        """'{"n": 0.10000000000000000001}'::jsonb""": {"n": Decimal("0.10000000000000000001")},
        "ARRAY['NaN'::numeric, 1.50]": ["NaN", Decimal("1.50")],
        "'-Infinity'::float8": "-Infinity",
        "'2024-01-01 12:00+02'::timestamptz": "2024-01-01T10:00:00+00:00",
        "'\\x00ff'::bytea": "00ff",
        "'90 seconds'::interval": "PT90S",
        "'10.0.0.0/8'::cidr": "10.0.0.0/8",
    }
    columns = ", ".join(f"{value} AS c{index}" for index, value in enumerate(values))
    query = f"SELECT '{(key := '00000000-0000-0000-0000-00000000002a')}'::uuid AS id, {columns}"
    result = read("sql", url=postgres_url.replace("+psycopg", ""), query=query)
    assert list(result.records[key].values()) == [key, *values.values()]


def test_errors_hold_no_password(postgres_url):
    url = sa.make_url(postgres_url).set(password="hunter2", database="hunter2").render_as_string(hide_password=False)
    for wrong in (url, url.replace(":hunter2@", ":x@hunter2@"), "hunter2", "nosuch://u:hunter2@127.0.0.1/x"):
        problem = read("sql", url=wrong, query=OPS).problem
        assert problem
        assert "hunter2" not in problem


def test_an_sqlite_path_is_relative_to_the_configuration_and_never_created(tmp_path):
    assert "there is no file" in read("sql", tmp_path, url="sqlite:///hr.db", query=OPS).problem
    assert not (tmp_path / "hr.db").exists()
    with_people(f"sqlite:///{tmp_path}/hr.db")
    assert read("sql", tmp_path, url="sqlite:///hr.db", query=OPS).ids == ["1", "2"]
