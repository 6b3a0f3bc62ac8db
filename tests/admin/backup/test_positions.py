"""After a move, each reader goes on with exactly what it had not read."""

import random
from contextlib import contextmanager

import pytest

from holdback.admin.backup.groups import LOST_OFFSET
from holdback.connectors import registry
from holdback.connectors.runtime.errors import ConnectorError
from holdback.connectors.targets.config import WebhookTargetConfig
from holdback.schemas.topics import Topic, partition_for
from holdback.streams.bus import GroupPartition
from holdback.streams.clock import wall_ms
from holdback.streams.embedded.runtime import running
from tests.support import events
from tests.support.backups import load_into, save
from tests.support.providers import HttpServer
from tests.support.targets import RULE, Database, Rule, change, embedded_rule

OUTCOMES = Topic.RECORD_OUTCOMES


def unread(deployment, group, key=None):
    return sorted(message.value for message in deployment.messages(OUTCOMES, key, group))


def test_groups_that_were_behind_by_different_amounts_neither_repeat_nor_miss(deployment):
    chance, rules = random.Random(3), "abcdefgh"
    for number in range(80):
        deployment.now_ms += 1
        deployment.send(events.change(chance.choice(rules), number))
    ends = {at: end for at, (_, end) in deployment.bus.watermark_offsets(OUTCOMES).items()}
    offsets = {("ahead", 0): ends[0], ("ahead", 1): 9, ("behind", 0): 30, ("behind", 1): 2, ("half", 0): 5}
    for rule in rules:
        offsets[f"target.{rule}", partition_for(rule, 2)] = chance.randint(0, ends[partition_for(rule, 2)])
    deployment.bus.commit_offsets(
        {GroupPartition(name, OUTCOMES, at): offset for (name, at), offset in offsets.items()}
    )
    readers = [("ahead", None), ("behind", None), ("half", None), *((f"target.{rule}", rule) for rule in rules)]
    before = [unread(deployment, *reader) for reader in readers]
    for partitions in (3, 1):
        deployment.move(partitions)
        assert [unread(deployment, *reader) for reader in readers] == before


def test_groups_that_were_behind_on_different_partitions_miss_nothing(deployment):
    deployment.send(*(events.change(rule, number) for number in range(3) for rule in "ad"))
    offsets = {("one", 0): 3, ("one", 1): 1, ("other", 0): 1, ("other", 1): 3}
    deployment.bus.commit_offsets(
        {GroupPartition(name, OUTCOMES, at): offset for (name, at), offset in offsets.items()}
    )
    before = {group: set(unread(deployment, group)) for group in ("one", "other")}
    deployment.move(1)
    assert all(before[group] <= set(unread(deployment, group)) <= before["one"] | before["other"] for group in before)


@pytest.fixture
def table(tmp_path):
    return Database(f"sqlite:///{tmp_path}/target.db")


@contextmanager
def moved(tmp_path, old="old", new="new"):
    """The rule's outcomes get other offsets if the old log had a neighbour's before them."""
    saved = save(tmp_path / old, tmp_path / "backup", wall_ms())
    load_into(tmp_path / new, tmp_path / "backup", 2, wall_ms())
    with running(tmp_path / new) as runtime:
        rule = Rule(runtime)
        rule.saved = saved
        yield rule


@contextmanager
def old_rule(tmp_path):
    with embedded_rule(tmp_path / "old") as rule:
        rule.send(*(events.change(events.key_on(1 - partition_for(RULE, 2)), n) for n in range(5)))
        yield rule


@pytest.mark.parametrize("expired", [False, True])
def test_a_table_gets_what_it_lacked_and_nothing_else(tmp_path, table, expired):
    with old_rule(tmp_path) as rule:
        rule.send(change("a"), change("b"))
        rule.apply(table.target())
        if expired:
            rule.expire_outcomes()
        rule.send(change("c"))
    with moved(tmp_path) as rule:
        assert rule.apply(table.target()).applied == {"created": 1}
        assert not rule.apply(table.target()).applied
        rule.send(change("d"))
        assert rule.apply(table.target()).applied == {"created": 1}
        assert not rule.apply(table.target()).applied
    assert table.live() == set("abcd")


@pytest.mark.parametrize("then_differently", [False, True])
def test_a_table_that_has_followed_the_old_deployment_past_the_backup_stops(tmp_path, table, then_differently):
    with old_rule(tmp_path) as rule:
        rule.send(change("a"))
    with moved(tmp_path, new="between") as rule:
        rule.send(*[change("other")] * then_differently)
    with embedded_rule(tmp_path / "old") as rule:
        rule.send(change("b"))
        rule.apply(table.target())
    with moved(tmp_path, old="between") as rule, pytest.raises(ConnectorError, match="not the log that it followed"):
        rule.apply(table.target())


def test_outcomes_that_expired_unapplied_still_stop_their_targets(tmp_path, table):
    with HttpServer() as receiver:
        hook = WebhookTargetConfig(**receiver.settings())
        with old_rule(tmp_path) as rule:
            rule.send(change("a"))
            rule.apply(table.target())
            rule.apply(registry.target(RULE, hook))
            rule.send(change("lost"))
            rule.expire_outcomes()
        with moved(tmp_path) as rule:
            assert rule.saved.lost_groups == [f"target.{RULE}"]
            with pytest.raises(ConnectorError, match=f"skip_lost_from = {LOST_OFFSET}"):
                rule.apply(registry.target(RULE, hook))
            with pytest.raises(ConnectorError, match="retention has removed its outcomes 2 to 2"):
                rule.apply(table.target())
