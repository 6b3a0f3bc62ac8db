"""A deployment on the embedded log whose clock and commits a test controls, and which it can move."""

from collections import defaultdict
from contextlib import closing

from holdback.admin.backup.embedded import EmbeddedDestination, EmbeddedSource
from holdback.admin.backup.loading import load, verify
from holdback.admin.backup.saving import back_up
from holdback.admin.config import Config
from holdback.agents.context import Budget
from holdback.schemas.codec import peek
from holdback.schemas.jsontext import dumps, loads
from holdback.schemas.topics import INPUTS, Side, Topic, partition_for
from holdback.streams.driver import START_MS
from holdback.streams.embedded.bus import EmbeddedBus
from holdback.streams.embedded.layout import TaskStore
from holdback.streams.embedded.log import Log
from holdback.streams.task import Task


def quietly(doing, fraction=None):
    pass


def save(data, file, now_ms, config=None, keep=None):
    with closing(EmbeddedSource(data)) as source:
        return back_up(source, file, config or Config(), keep, now_ms, quietly)


def load_into(data, file, partitions, now_ms, progress=quietly):
    with file.open("rb") as opened:
        origin, _ = verify(opened, quietly)
        with closing(EmbeddedDestination(data, partitions)) as destination:
            load(opened, origin, destination, now_ms, progress)


class Stepped:
    """No thread runs. `append` only appends, and `work` commits."""

    def __init__(self, folder, partitions, budget=Budget(), now_ms=START_MS):  # noqa: B008
        self.folder, self.now_ms, self._budget, self._moves = folder, now_ms, budget, 0
        self.open(folder / "data-0", partitions)

    def open(self, data, partitions=None):
        self.data, self.log = data, Log(data, partitions=partitions)
        self.log.store._write_options.sync = False
        self.log._next_time_ms = lambda: self.now_ms
        self.bus, count = EmbeddedBus(self.log), self.log.partitions
        self.stores = {(side, at): TaskStore(self.log.store, side, at) for side in Side for at in range(count)}
        self.tasks = {
            (side, at): Task(side, store, partition=at, partitions=count, budget=self._budget)
            for (side, at), store in self.stores.items()
        }

    def close(self):
        self.log.close()

    def append(self, *events):
        for event in events:
            topic, _ = peek(value := dumps(event), self.now_ms, started=True)
            self.bus.append(topic, [((event.get("rule") or event["tenant"]).encode(), value)])

    def send(self, *events):
        self.append(*events)
        self.tick()

    def tick(self, after_ms=0):
        """Have every task do all that is due, as running workers would."""
        self.now_ms += after_ms
        for side, at in self.tasks:
            commands = self.log.spans[Topic.COMMANDS, at].end
            self.log.commit({(side.inputs[0], at): [(None, dumps({"type": "tick", "commands": commands}))]})
        self.work()

    def work(self, commits=10**9):
        """Each task makes at most so many commits."""
        for (side, at), task in self.tasks.items():
            for topic in side.inputs:
                queue = task.commands if topic is Topic.COMMANDS else task.events
                start = queue[-1].offset + 1 if queue else task.positions.get(topic, 0)
                queue.extend(self.log.read((topic, at), start, 10**6, 2**40))
            for _ in range(commits):
                if not task.busy:
                    break
                task.decide()
                if batch := task.take_batch():
                    appends = defaultdict(list)
                    for topic, key, value in batch.outputs:
                        appends[topic, at].append((key, value))
                    self.log.commit(appends, self.stores[side, at].prefixed(batch.writes))

    def move(self, partitions, **options):
        self.close()
        self._moves += 1
        saved = save(self.data, file := self.folder / "backup", self.now_ms, **options)
        load_into(data := self.folder / f"data-{self._moves}", file, partitions, self.now_ms)
        self.open(data)
        return saved

    def messages(self, topic, key=None, group=None):
        with closing(self.bus.read(topic, group=group)) as reader:
            found = [message for batch in iter(lambda: reader.poll(0), []) for message in batch]
        return [message for message in found if key is None or message.key == key.encode()]

    def outcomes(self, topic, key):
        messages = self.messages(topic, key)
        assert {message.partition for message in messages} <= {partition_for(key, self.log.partitions)}
        return [loads(message.text()) for message in messages]

    def published(self):
        """By topic and key. The log keeps only the last of each rule's states."""
        found = defaultdict(list)
        for topic in set(Topic) - set(INPUTS):
            for message in self.messages(topic):
                found[topic.value, message.key].append(message.value)
        return found
