"""Two real workers under load, judged by a `read_committed` reader."""

import signal

from holdback.schemas.topics import Topic
from tests.support.ledger_load import NOTHING_AMISS, Load
from tests.support.local import eventually


def wait_for_outcomes_on_every_partition(bus):
    """More than an aborted transaction and its marker would account for."""
    before = bus.watermark_offsets(Topic.RECORD_OUTCOMES)
    for _ in range(2):
        eventually(
            lambda then=before: all(
                end > then[at][1] for at, (_, end) in bus.watermark_offsets(Topic.RECORD_OUTCOMES).items()
            )
        )
        before = bus.watermark_offsets(Topic.RECORD_OUTCOMES)


def takeovers(worker):
    return [line.partition("Taking partitions ")[2] for line in worker.log.splitlines() if "Taking partitions" in line]


def wait_until_shared(workers, bus):
    def shared():
        latest = {taken[-1][:3] for worker in workers if (taken := takeovers(worker))}
        return all(worker.ready() for worker in workers) and latest == {"[0]", "[1]"}

    eventually(shared, 120, "one partition on each worker")
    wait_for_outcomes_on_every_partition(bus)


def wait_until_alone(worker, bus):
    eventually(lambda: takeovers(worker)[-1].startswith("[0, 1]") and worker.ready(), 120, "the takeover")
    wait_for_outcomes_on_every_partition(bus)


def test_kills_with_the_disk_kept_and_wiped_and_a_long_pause(serve_kafka, client):
    workers = first, second = serve_kafka(wait=False), serve_kafka(wait=False)
    load, bus = Load(client), client.bus
    with load.flowing():
        wait_until_shared(workers, bus)
        for victim, survivor, harm in ((first, second, first.kill), (second, first, second.wipe)):
            harm()
            wait_until_alone(survivor, bus)
            victim.start()
            wait_until_shared(workers, bus)

        first.process.send_signal(signal.SIGSTOP)
        wait_until_alone(second, bus)
        first.process.send_signal(signal.SIGCONT)
        wait_until_shared(workers, bus)

        assert first.stop() == 0
        wait_until_alone(second, bus)
    assert load.faults() == NOTHING_AMISS
    assert "Traceback" not in first.log + second.log


def test_the_check_sees_a_planted_fault_of_each_kind(start, client):
    start()
    load = Load(client)
    load.send(20)
    assert load.faults() == NOTHING_AMISS
    rule = load.rules[0]
    first = next(client.values(Topic.RECORD_OUTCOMES, key=rule))
    client.bus.append(Topic.RECORD_OUTCOMES, [(rule.encode(), first.replace(b"created", b"updated"))])
    load._expected[rule, 10**6] = ("created", "never", None)
    assert load.faults() == {"lost": 1, "duplicated": 1, "wrong": 1}
