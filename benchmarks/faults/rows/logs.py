"""Inputs and changelogs that hold what a worker must not use, or no longer hold what it once wrote."""

import json
from collections.abc import Iterable
from itertools import product

from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource  # type: ignore[attr-defined]

from ..checker.topics import INPUTS, Entry
from ..checker.verdict import POISON_KEY
from ..load import Load
from ..traffic import plain_producer
from ..trial import Failed, Row, Trial

_CHANGELOGS = ("records-changelog", "notices-changelog")
_POISON = (
    None,
    b"",
    b"\xff\xfe\x00",
    b'{"type":"change","rule":',
    b"[]",
    b'{"type":"unheard-of"}',
    b'{"type":"change","rule":"shop"}',
    b'{"type":"notification","tenant":"acme","request_id":"r","recipients":7}',
    b"[" * 50_000,
    b'{"type":"change","rule":"shop","id":"%b"}' % (b"x" * 950_000),
)
_WAIT_S = 60


def _open_transaction(trial: Trial, messages: Iterable[tuple[str, int, bytes, bytes | None]]) -> Producer:
    """A partition of -1 is the key's own."""
    producer = plain_producer(trial.brokers, {"transactional.id": f"{trial.prefix}-stranger"})
    producer.init_transactions(_WAIT_S)
    producer.begin_transaction()
    for topic, partition, key, value in messages:
        producer.produce(f"{trial.prefix}.{topic}", value, key, partition)
    if producer.flush(_WAIT_S):
        raise Failed("the messages to be aborted were not appended")
    return producer


def bad_input(trial: Trial) -> None:
    """What is aborted is a second load on the same rules and tenants, with a `stop` for each rule."""
    (worker,) = trial.begin(1)
    phantom, poisoner = Load(trial.chance.getrandbits(32), trial.partitions), plain_producer(trial.brokers)
    stops = [("commands", rule, {"type": "stop", "rule": rule, "actor": "phantom"}) for rule in phantom.rules]
    for turn in range(3):
        events = [*phantom.round(), *phantom.round(), *stops]
        producer = _open_transaction(
            trial, ((topic, -1, key.encode(), json.dumps(event).encode()) for topic, key, event in events)
        )
        poison = list(product(INPUTS, _POISON))
        for topic, value in poison:
            poisoner.produce(f"{trial.prefix}.{topic}", value, POISON_KEY, trial.chance.randrange(trial.partitions))
        poisoner.flush(_WAIT_S)
        trial.traffic.acknowledged += len(poison)
        if turn == 1:
            trial.terminate(worker)
            worker.launch()
            trial.await_sharing()
        producer.abort_transaction(_WAIT_S)
        trial.await_progress()
    if not (aborted := trial.aborted(*INPUTS)):
        raise Failed("no input was aborted")
    trial.note(f"{aborted} aborted, {len(trial.read('rejected'))} rejected")


def changelog_ends(trial: Trial) -> None:
    (worker,) = trial.begin(1)
    places = list(product(_CHANGELOGS, range(trial.partitions)))
    for ending, disk in product(("a marker", "an aborted batch"), ("kept", "wiped")):
        trial.terminate(worker)
        if ending != "a marker":
            # Applied, these would delete every row and then stop the worker for good.
            ruin = [(*entry[:2], entry.key or b"", None) for entry in trial.read(*_CHANGELOGS)[-500:]]
            headers = [(*place, b"#", b'{"format":99}') for place in places]
            _open_transaction(trial, [*ruin, *headers]).abort_transaction(_WAIT_S)
        trial.until(lambda ending=ending: _endings(trial) == {ending}, f"{ending} at each end")  # type: ignore[misc]
        if disk == "wiped":
            worker.wipe()
        worker.launch()
        trial.await_progress()
        trial.note(f"{ending}, {disk}")


def _endings(trial: Trial) -> set[str]:
    def last(entries: list[Entry]) -> dict[tuple[str, int], int]:
        return {(entry.topic, entry.partition): entry.offset for entry in entries}

    committed, endings = last(trial.read(*_CHANGELOGS)), set()
    for (topic, at), offset in last(trial.read(*_CHANGELOGS, committed=False)).items():
        _, end = trial.cluster.watermark_offsets(f"{trial.prefix}.{topic}", [at])[at]
        closed = end == offset + 2
        endings.add("other" if not closed else "a marker" if offset == committed[topic, at] else "an aborted batch")
    return endings


def compaction(trial: Trial) -> None:
    """One worker is away while rows are deleted and their tombstones removed, and then has to go on alone."""
    eager = {"segment.ms": "1000", "min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "10000"}
    for topic in _CHANGELOGS:
        entries = [ConfigEntry(*entry, incremental_operation=AlterConfigOpType.SET) for entry in eager.items()]
        resource = ConfigResource("topic", f"{trial.prefix}.{topic}", incremental_configs=entries)
        trial.cluster.admin.incremental_alter_configs([resource])[resource].result()
    stayer, absentee = trial.begin(2)
    trial.linger(2)
    trial.terminate(absentee)
    seen = {entry[:3] for entry in trial.read(*_CHANGELOGS)}
    trial.await_progress()
    trial.linger(2)
    missed = {entry[:3]: entry.value for entry in trial.read(*_CHANGELOGS) if entry[:3] not in seen}
    tombstones = {place for place, value in missed.items() if value is None}

    def removed() -> int:
        trial.linger(2)
        gone = missed.keys() - {entry[:3] for entry in trial.read(*_CHANGELOGS)}
        return len(gone) if tombstones and gone >= tombstones else 0

    trial.note(f"{trial.until(removed, 'compaction')} of {len(missed)} rows removed, with {len(tombstones)} tombstones")
    stayer.kill()
    absentee.launch()
    trial.await_progress()
    stayer.wipe()
    trial.terminate(absentee)
    stayer.launch()
    trial.note("resumed from an old disk, and from none")


ROWS = (Row("bad-input", bad_input), Row("changelog-ends", changelog_ends), Row("compaction", compaction))
