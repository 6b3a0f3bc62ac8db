"""examples/debezium as the how-to runs it: PostgreSQL, Debezium in Kafka Connect, Kafka and a worker.

HOLDBACK_TEST_DEBEZIUM_ROWS sets how many rows the mistaken DELETE takes.
"""

import contextlib
import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import sqlalchemy as sa

from holdback.admin.cli.broker.maven import MissingTool, fetch_artifacts, java
from holdback.client.client import Client
from holdback.schemas.commands import Discard, Restore, RulePut
from holdback.schemas.settings import SettingsPatch
from holdback.schemas.topics import Topic
from tests.support.debezium import NEW_KEY, UNAVAILABLE, Pipeline, Tap, by_key
from tests.support.local import eventually, free_port, unavailable

EXAMPLE = Path(__file__).parents[3] / "examples" / "debezium"
ROWS = int(os.environ.get("HOLDBACK_TEST_DEBEZIUM_ROWS", "300"))
PATIENCE_S = 180 + ROWS // 200
# Each mode of the flattening transformation, with what one DELETE and one change of key leave on the topic.
FLATTENED = {"tombstone": 1, "delete-to-tombstone": 1, "rewrite": 1, "rewrite-with-tombstone": 2, "drop": 0}
# A value of each type that has its own placeholder, too large for PostgreSQL to keep in the row.
TOASTED = {
    "text": "repeat('a', 4000)",
    "jsonb": "to_jsonb(repeat('a', 4000))",
    "bytea": "repeat('a', 4000)",
    "hstore": "hstore('k', repeat('a', 4000))",
    "text[]": "ARRAY[repeat('a', 4000)]",
    "integer[]": "array_fill(1, ARRAY[1000])",
    "bigint[]": "array_fill(1, ARRAY[1000])",
    "uuid[]": "array_fill(gen_random_uuid(), ARRAY[300])",
}


@pytest.fixture
def database(postgres_url):
    engine = sa.create_engine(postgres_url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        yield connection
        slots = "FROM pg_replication_slots WHERE database = current_database()"
        eventually(lambda: not connection.exec_driver_sql(f"SELECT 1 {slots} AND active").all())
        connection.exec_driver_sql(f"SELECT pg_drop_replication_slot(slot_name) {slots}")


@contextlib.contextmanager
def kafka_connect(folder, worker, *connectors):
    """Each argument is an example file and the properties that replace its own."""
    dependencies = ElementTree.parse(EXAMPLE / "pom.xml").iterfind(".//dependency")
    try:
        jars = fetch_artifacts("debezium", [":".join(part.text for part in one) for one in dependencies])
        command = [java(), "-Xmx1g", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    except MissingTool as error:
        unavailable(str(error))
    command += ["-cp", f"{jars}/*", "org.apache.kafka.connect.cli.ConnectStandalone"]
    for number, (name, changes) in enumerate((worker, *connectors)):
        command.append(path := folder / f"{number}.properties")
        path.write_text((EXAMPLE / name).read_text() + "".join(f"{key}={value}\n" for key, value in changes.items()))
    with (folder / "connect.log").open("w+") as log:
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            yield
        finally:
            process.kill()
            process.wait()
            log.seek(0)
            print(f"--- the log of Kafka Connect ---\n{log.read()[-10_000:]}")


def connector(url, prefix):
    """The example's connector, for the flattened tables too. A predicate gives each its own mode."""
    changes = {
        "database.hostname": url.host,
        "database.port": url.port,
        "database.user": url.username,
        "database.password": url.password or "",
        "database.dbname": url.database,
        "slot.name": url.database,
        "table.include.list": "public[.].*",
        "transforms": ",".join([*FLATTENED, "raw"]),
        "predicates": ",".join(FLATTENED),
        "transforms.raw.regex": "shop[.]public[.].*",
        "transforms.raw.replacement": f"{prefix}.raw.$0",
    }
    for mode in FLATTENED:
        changes |= {
            f"transforms.{mode}.type": "io.debezium.transforms.ExtractNewRecordState",
            f"transforms.{mode}.delete.tombstone.handling.mode": mode,
            f"transforms.{mode}.predicate": mode,
            f"predicates.{mode}.type": "org.apache.kafka.connect.transforms.predicates.TopicNameMatches",
            f"predicates.{mode}.pattern": f"shop.public.{table_of(mode)}",
        }
    return "customers.properties", changes


def table_of(mode):
    return f"flat_{mode.replace('-', '_')}"


def event(one):
    return one.value and json.loads(one.value)["payload"]


def is_deletion(one):
    return one.value is None or b'"op":"d"' in one.value


@pytest.mark.timeout(6 * PATIENCE_S)
def test_real_debezium_feeds_the_gate(database, postgres_url, brokers, prefix, serve_kafka, tmp_path):
    sql = database.exec_driver_sql
    sql((EXAMPLE / "shop.sql").read_text().replace(":rows", str(ROWS)))
    config = (EXAMPLE / "holdback.toml").read_text().replace(' = "', f' = "{prefix}.')
    config = config.replace("assume_known = 100000", f'assume_known = {ROWS}\ndeletion_delay = "5s"')
    with Client.kafka(brokers, prefix=prefix) as client, contextlib.ExitStack() as stack:

        def pipeline_of(table):
            pipeline = Pipeline(client, table, f"{prefix}.raw.shop.public.{table}", f"{prefix}.shop.public.{table}")
            return stack.enter_context(contextlib.closing(pipeline))

        def source_of(pipeline):
            return stack.enter_context(contextlib.closing(Tap(pipeline.cluster, pipeline.raw, 2 * PATIENCE_S)))

        customers, flattened = pipeline_of("customers"), {mode: pipeline_of(table_of(mode)) for mode in FLATTENED}
        for pipeline in flattened.values():
            sql(f"CREATE TABLE {pipeline.rule} AS SELECT generate_series(1, 3) AS id, 'a' AS name")
            sql(f"ALTER TABLE {pipeline.rule} ADD PRIMARY KEY (id)")
            config += pipeline.toml("deletion_delay = 0\nmax_count = 0\nmin_count = 0")
        toasted = pipeline_of("toasted")
        columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(TOASTED))
        sql(f"CREATE EXTENSION hstore; CREATE TABLE toasted (id integer PRIMARY KEY, visits integer, {columns})")
        for n in range(len(TOASTED)):
            sql(f"ALTER TABLE toasted ALTER c{n} SET STORAGE EXTERNAL")
        values = ", ".join(f"({value})::{kind}" for kind, value in TOASTED.items())
        sql(f"INSERT INTO toasted SELECT 1, 0, {values}")
        config += toasted.toml("deletion_delay = 0")
        worker = {"bootstrap.servers": brokers, "listeners": f"http://127.0.0.1:{free_port()}"}
        url = sa.make_url(postgres_url)
        stack.enter_context(kafka_connect(tmp_path, ("connect.properties", worker), connector(url, prefix)))
        sources = {pipeline: source_of(pipeline) for pipeline in (customers, toasted, *flattened.values())}
        serve_kafka(config=config)

        customers.sink.until(ROWS, PATIENCE_S)
        delete_without_where(sql, customers, sources[customers])
        change_a_key(sql, customers, sources[customers])
        truncate_and_reload(sql, customers)
        flatten(sql, flattened, sources)
        restore_and_move_large_values(sql, toasted)


def delete_without_where(sql, customers, source):
    sql("DELETE FROM customers")
    sql("INSERT INTO customers SELECT -n, 'new' || n FROM generate_series(1, 60) AS n")
    customers.stop_number(1, PATIENCE_S)
    sql("UPDATE customers SET visits = 1")
    assert not any(map(is_deletion, customers.sink.until(ROWS + 120, PATIENCE_S)))
    assert len(customers.sink.seen) == ROWS + 120

    # The first finding may have been frozen while deletions were still arriving.
    customers.command(Discard, stop_id=1)
    stop = customers.stop_number(2, PATIENCE_S)
    assert stop["finding"]["waiting"] == ROWS
    customers.release(stop)
    total = 3 * ROWS + 120
    assert by_key(customers.sink.until(total, PATIENCE_S)) == by_key(source.until(total, PATIENCE_S))
    assert sum(map(is_deletion, customers.sink.seen)) == 2 * ROWS


def change_a_key(sql, customers, source):
    start = len(source.seen)
    sql("UPDATE customers SET id = id - 1000")
    assert by_key(customers.sink.until(start + 180)[start:]) == by_key(source.until(start + 180)[start:])
    assert sum(NEW_KEY in dict(one.headers) for one in source.seen[start:]) == 120
    seq = {
        (outcome["type"], int(outcome["id"])): outcome["seq"]
        for value in customers.client.values(Topic.RECORD_OUTCOMES, key="customers", follow=False)
        if b'"id":"-' in value and (outcome := json.loads(value))
    }
    assert all(seq["withdrawn", -n] < seq["created", -n - 1000] for n in range(1, 61))


def truncate_and_reload(sql, customers):
    start = len(customers.sink.seen)
    customers.command(RulePut, settings=SettingsPatch(max_count=10))
    sql("TRUNCATE customers; INSERT INTO customers SELECT -n, 'again' || n FROM generate_series(1051, 1100) AS n")
    stop = customers.stop_number(3)
    assert stop["finding"]["waiting"] == 50
    assert not any(map(is_deletion, customers.sink.until(start + 50)[start:]))
    customers.release(stop)
    copy = {}
    for one in customers.sink.until(start + 150)[start - 180 :]:
        if (change := event(one)) and change["op"] == "d":
            copy.pop(change["before"]["id"], None)
        elif change:
            copy[change["after"]["id"]] = change["after"]["email"]
    assert copy == dict(sql("SELECT id, email FROM customers").all())


def restore_and_move_large_values(sql, toasted):
    whole = event(toasted.sink.until(1)[0])["after"]
    sql("UPDATE toasted SET visits = 1")
    update = event(toasted.sink.until(2)[1])["after"]
    assert update["c0"] == UNAVAILABLE
    assert [name for name in whole if update[name] == whole[name]] == ["id"]
    sql("UPDATE toasted SET id = 2")
    moved = [event(one)["after"] for one in toasted.sink.until(5)[2:] if not is_deletion(one)]
    assert moved == [whole | {"id": 2, "visits": 1}]
    columns = ", ".join(f"c{n}" for n in range(len(TOASTED)))
    sql(f"INSERT INTO toasted SELECT 3, 0, {columns} FROM toasted")
    sql("UPDATE toasted SET visits = 2 WHERE id = 3; DELETE FROM toasted WHERE id = 3")
    toasted.sink.until(9)
    toasted.command(Restore, ids=["3"])
    assert event(toasted.sink.until(10)[9])["after"] == whole | {"id": 3, "visits": 2}


def flatten(sql, pipelines, sources):
    for table in (pipeline.rule for pipeline in pipelines.values()):
        sql(f"DELETE FROM {table} WHERE id = 1; UPDATE {table} SET id = 9 WHERE id = 2; UPDATE {table} SET name = 'b'")
    for mode, pipeline in pipelines.items():
        passing = 3 + FLATTENED[mode] + 3
        assert [json.loads(one.key)["payload"]["id"] for one in pipeline.sink.until(passing)].count(1) == 1, mode
        if FLATTENED[mode]:
            stop = pipeline.stop_number(1)
            assert stop["finding"]["waiting"] == 1, mode
            pipeline.release(stop)
        total = passing + FLATTENED[mode]
        assert by_key(pipeline.sink.until(total)) == by_key(sources[pipeline].until(total)), mode
