import logging
import signal
import sqlite3
from contextlib import closing

import httpx
import pytest
import sqlalchemy as sa

from holdback import Client, Topic
from holdback.agents.records import lifecycle
from holdback.outcomes import RuleDeleted
from holdback.schemas.topics import partition_for
from tests.support.local import eventually
from tests.support.shops import TOKEN, TOKENS, export, live, template
from tests.support.workers import in_process


class Shop:
    """A worker in this process, as support uses it."""

    def __init__(self, folder, worker, http, caplog):
        self.folder, self.worker, self.http, self._caplog = folder, worker, http, caplog

    def command(self, rule, action, **fields):
        return self.http.post(f"/v1/rules/{rule}/commands/{action}", json=fields)

    def add(self, rule, customer, **fields):
        return self.command(rule, "rule.add", template="shop", variables={"customer": customer}, **fields)

    def rule(self, name):
        return self.http.get(f"/v1/rules/{name}").json()

    def holds(self, **ids):
        eventually(lambda: live(self.folder) == {name.removeprefix("c"): each for name, each in ids.items()}, 30, ids)

    def reload(self, text):
        """Returns the log from then on."""
        self._caplog.clear()
        file = self.folder / "holdback.toml"
        file.write_text(f"{file.read_text().splitlines()[0]}\n{text}")
        self.worker.reload()
        eventually(lambda: "eloaded" in self._caplog.text)
        return lambda: self._caplog.text


@pytest.fixture
def shop(tmp_path, caplog):
    caplog.set_level(logging.INFO, "holdback")
    export(tmp_path, "42", "abc")
    export(tmp_path, "43", "xy")
    with (
        in_process(tmp_path, TOKENS + template(tmp_path, target="adopt = true")) as worker,
        httpx.Client(
            base_url=worker.url, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False, timeout=60
        ) as http,
    ):
        eventually(lambda: http.get("/readyz").is_success)
        shop = Shop(tmp_path, worker, http, caplog)
        assert shop.add("c42", "42").is_success
        shop.holds(c42="abc")
        yield shop


def test_values_are_checked_at_the_api_and_again_by_the_worker(shop):
    assert shop.add("bad", "../42").json()["message"] == "the value of customer must match [0-9a-zA-Z]+"
    assert b"../42" not in b"".join(shop.worker.client.values(Topic.COMMANDS, follow=False))
    for name, variables in (("shop", {"customer": "../42"}), ("shop", {"customer": "4", "x": "y"}), ("none", {})):
        command = {"type": "rule.add", "rule": "bad", "actor": "a", "template": name, "variables": variables}
        assert shop.worker.client.command(command).reason == "invalid"
    assert shop.rule("bad")["reason"] == "not_found"
    assert shop.add("c42", "42").is_success
    assert shop.add("c42", "43").json()["reason"] == "rule_exists"
    assert shop.rule("c42")["template"] == {"name": "shop", "variables": {"customer": "42"}}
    assert shop.http.get("/v1/templates").json()["templates"][0]["rules"] == 1


def test_a_new_rule_does_not_read_the_past_of_its_partition(shop, monkeypatch):
    neighbour = next(name for n in range(99) if partition_for(name := f"n{n}", 2) == partition_for("c42", 2))
    feed, starts = shop.worker.supervisor._context.feeds[Topic.RECORD_OUTCOMES], []
    monkeypatch.setattr(
        feed, "_serve", lambda partition, start, serve=feed._serve: starts.append(start) or serve(partition, start)
    )
    shop.add(neighbour, "43")
    shop.holds(c42="abc", c43="xy")
    assert 0 not in starts


def test_a_second_rule_for_the_same_rows_writes_nothing_until_the_first_is_deleted(shop):
    assert "'c42' was made from this template with the same values" in shop.add("twin", "42").json()["message"]
    export(shop.folder, "42", "abcd")
    command = {"type": "rule.add", "rule": "twin", "actor": "a", "template": "shop", "variables": {"customer": "42"}}
    assert shop.worker.client.command(command).type == "applied"
    error = eventually(lambda: (shop.rule("twin")["target"] or {}).get("error"))
    assert "rule c42 already writes to these rows" in error
    shop.holds(c42="abc")
    shop.command("c42", "rule.delete")
    shop.holds(c42="abcd")


def test_a_rebuild_that_adopts_leaves_the_positions_of_the_templates_other_rules(shop):
    shop.add("c43", "43")
    shop.holds(c42="abc", c43="xy")
    shop.command("c42", "rebuild", adopt=True)
    eventually(lambda: (target := shop.rule("c42")["target"]) and not target["rebuild"])
    with closing(sqlite3.connect(shop.folder / "shop.db", timeout=30)) as database:
        assert database.execute("SELECT rule FROM holdback_positions ORDER BY 1").fetchall() == [("c42",), ("c43",)]


def test_a_deleted_rule_withdraws_nothing_and_its_name_starts_afresh_over_its_rows(shop, monkeypatch):
    with closing(sqlite3.connect(shop.folder / "shop.db", timeout=30)) as database:
        # The target is down while a withdrawal is published, so the log still holds that for it.
        database.execute("ALTER TABLE products RENAME deleted_at TO away")
        assert shop.command("c42", "withdraw", ids=["a"]).is_success
        eventually(lambda: (shop.rule("c42")["target"] or {}).get("error"))
        assert "c42" in shop.http.get("/metrics").text
        assert shop.command("c42", "rule.delete").is_success
        database.execute("ALTER TABLE products RENAME away TO deleted_at")
    assert shop.http.get("/v1/rules").json()["rules"] == []
    eventually(lambda: "c42" not in shop.http.get("/metrics").text)
    with Client.http(shop.worker.url, token=TOKEN) as client:
        assert list(client.outcomes(Topic.RULE_STATES, follow=False)) == [RuleDeleted(type="rule.deleted", rule="c42")]

    assert shop.add("c42", "43").json()["reason"] == "just_deleted"
    export(shop.folder, "42", "abd")
    assert shop.add("c42", "42").is_success
    shop.holds(c42="abcd")
    counts = eventually(lambda: (counts := shop.rule("c42")["counts"])["marked"] and counts)
    assert (counts["known"], counts["marked"]) == (4, 1)

    monkeypatch.setattr(lifecycle, "IN_FLIGHT_MS", 0)
    shop.command("c42", "rule.delete")
    assert shop.add("c42", "43").is_success
    shop.holds(c42="abcd", c43="xy")


def test_a_changed_template_reaches_its_rules_and_one_that_no_longer_fits_stops_alone(shop):
    export(shop.folder, "x1", "k")
    shop.add("cx1", "x1")
    shop.holds(c42="abc", cx1="k")
    changed = template(shop.folder, settings='min_count = 2\nrefresh = "1s"')
    shop.reload(TOKENS + changed.replace("0-9a-zA-Z", "0-9"))
    assert "must match [0-9]+" in eventually(lambda: shop.rule("cx1")["source"])["error"]
    export(shop.folder, "42", "abcd")
    export(shop.folder, "x1", "kl")
    shop.holds(c42="abcd", cx1="k")
    settings = shop.rule("c42")["settings"]
    assert (settings["min_count"], settings["deletion_delay"]) == (2, 60)

    shop.reload(TOKENS)
    assert "there is no template 'shop'" in eventually(lambda: shop.rule("c42")["source"])["error"]
    shop.reload(TOKENS + changed)
    shop.holds(c42="abcd", cx1="kl")
    eventually(lambda: shop.rule("c42")["source"] is None)


def test_a_reload_restarts_only_what_changed_and_a_declared_rule_cannot_be_deleted(shop):
    def declared(path):
        return f"""{TOKENS}{template(shop.folder, target="adopt = true")}
            [rules.own]
            min_count = 1
            source = {{kind = "file", path = "{path}"}}
            target = {{kind = "sql", url = "sqlite:///shop.db", table = "products", scope.customer = "own"}}"""

    log = shop.reload(declared("43.csv"))
    shop.holds(c42="abc", cown="xy")
    assert (shop.rule("own")["settings"]["min_count"], "rules.c42" in log()) == (1, False)
    assert shop.command("own", "rule.delete").json()["reason"] == "declared"
    assert shop.add("own", "43", existing=True).json()["reason"] == "declared"

    log = shop.reload(declared("42.csv"))
    eventually(lambda: "Started rules.own.source" in log())
    assert "rules.own.target" not in log()

    log = shop.reload(TOKENS + template(shop.folder))
    eventually(lambda: "Stopped rules.own.target" in log())
    assert shop.add("own", "own").json()["reason"] == "rule_exists"
    assert shop.add("own", "own", existing=True).is_success
    assert shop.rule("own")["counts"]["known"] == 2

    shop.command("own", "rule.delete")
    shop.reload(declared("42.csv"))
    shop.holds(c42="abc", cown="abcxy")


def test_a_bad_file_changes_nothing_and_a_revoked_token_loses_its_session(shop):
    other = TOKENS.replace("oncall", "other").replace(TOKEN, "another-token-of-support")
    with httpx.Client(base_url=shop.worker.url, trust_env=False, timeout=60) as panel:
        panel.post("/signin", data={"token": TOKEN})
        for text, cause in ((other + "[rulez]", "did you mean rules"), ("", "needs a restart"), ("=", "not valid")):
            log = shop.reload(text)
            assert "the old one stays in force" in log()
            assert cause in log()
        assert panel.get("/rules").status_code == 200
        log = shop.reload(f'{other}kafka.prefix = "p"\noutbox.url = "sqlite:///app.db"')
        assert "only after a restart: kafka.prefix, outbox." in log()
        assert panel.get("/rules").status_code == shop.http.get("/v1/rules").status_code == 401
        assert panel.get("/v1/rules", headers={"Authorization": "Bearer another-token-of-support"}).is_success


def test_on_kafka_rules_move_with_their_partitions_and_no_secret_reaches_a_topic(
    tmp_path, serve_kafka, postgres_url, brokers, prefix
):
    from confluent_kafka import Consumer, KafkaError, TopicPartition

    url = sa.make_url(postgres_url)
    secret = url.password or "a-password-in-the-environment"
    address = url.set(password="PASSWORD").render_as_string(False).replace("PASSWORD", "${PASSWORD}")
    config = TOKENS + template(tmp_path, settings='refresh = "1s"', url=address)
    options = {"config": config, "token": TOKEN, "env": {"PASSWORD": secret}, "wait": False}
    first, second = serve_kafka(**options), serve_kafka(**options)
    customers = [next(str(n) for n in range(99) if partition_for(f"c{n}", 2) == at) for at in (0, 1)]
    database = sa.create_engine(postgres_url, poolclass=sa.NullPool)

    def rows():
        with database.connect() as connection:
            query = "SELECT customer, count(*) FROM products WHERE deleted_at IS NULL GROUP BY 1"
            return sa.inspect(connection).has_table("products") and dict(connection.exec_driver_sql(query).all())

    for worker in (first, second):
        worker.wait_ready()
    for customer in customers:
        export(tmp_path, customer, "ab")
        body = {"template": "shop", "variables": {"customer": customer}}
        assert first.post(f"/v1/rules/c{customer}/commands/rule.add", json=body).is_success
    eventually(lambda: rows() == dict.fromkeys(customers, 2))

    gone, stays = (first, second) if "Started rules." in first.log else (second, first)
    assert gone.stop() == 0
    for customer in customers:
        export(tmp_path, customer, "abc")
    eventually(lambda: rows() == dict.fromkeys(customers, 3), 120)

    (stays.folder / "holdback.toml").write_text(config.replace('"1s"', '"2s"'))
    stays.process.send_signal(signal.SIGHUP)
    eventually(lambda: stays.get(f"/v1/rules/c{customers[1]}").json()["settings"]["refresh"] == 2)
    assert stays.post(f"/v1/rules/c{customers[0]}/commands/rule.delete").is_success
    assert [each["rule"] for each in stays.get("/v1/rules").json()["rules"]] == [f"c{customers[1]}"]
    assert rows() == dict.fromkeys(customers, 3)

    settings = {"group.id": prefix, "enable.partition.eof": True, "enable.auto.commit": False}
    with closing(Consumer({"bootstrap.servers": brokers, **settings})) as consumer:
        topics = {name: each for name, each in consumer.list_topics(timeout=30).topics.items() if prefix in name}
        left = {(name, at) for name, each in topics.items() for at in each.partitions}
        consumer.assign([TopicPartition(*place, -2) for place in left])
        messages = []
        while left:
            message = consumer.poll(30)
            if message.error() and message.error().code() == KafkaError._PARTITION_EOF:
                left.discard((message.topic(), message.partition()))
            else:
                messages.append((message.topic().removeprefix(prefix), message.key(), message.value()))
    assert (".rule-states", f"c{customers[0]}".encode(), None) in messages
    assert any("changelog" in topic and b'"shop"' in (value or b"") for topic, _, value in messages)
    assert not [each for each in messages if url.database in repr(each) or TOKEN in repr(each)]
    assert url.password or not [each for each in messages if secret in repr(each)]
