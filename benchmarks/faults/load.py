"""The seeded load: for each partition, three rules and a tenant, each with a script that never ends."""

import random
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any, Final

from holdback.schemas.topics import partition_for

from .checker.records import Json, Terms

BULK: Final = 4000
"""Too many records or recipients for one commit, and too many bytes for one fetch of the changelog."""

_NO_LIMIT = 10**9
_STREAMED = Terms(_NO_LIMIT, deletion_delay_ms=700)
_LISTED = Terms(_NO_LIMIT, deletion_delay_ms=300, refresh_ms=1000)
_GUARDED = Terms(5, deletion_delay_ms=0)
_FIRST_EXPORT = datetime(2020, 1, 1, tzinfo=UTC)

Script = Iterator[list[Json]]
"""Each item is one round's events."""


def name_on(partition: int, partitions: int, stem: str) -> str:
    """A rule's or tenant's name that falls on the partition."""
    return next(name for n in count() if partition_for(name := f"{stem}-{n}", partitions) == partition)


class Load:
    def __init__(self, seed: int, partitions: int) -> None:
        self.rules: dict[str, Terms] = {}
        self.releases: Counter[str] = Counter()
        """For each rule, how many of its holds have been seen to end. The caller keeps it up to date."""
        self.bulk_holds = self.bulk_requests = 0
        """How many of the next holds and requests are to be of size `BULK`."""
        self.with_targets: dict[str, str] = {}
        """Further rules, with their sections of holdback.toml. They are judged by what reaches their targets."""
        self.with_senders: list[str] = []
        """Tenants whose events come through an outbox. They are judged by what reaches their sender's receiver."""
        self._scripts: dict[str, Script] = {}
        for partition in range(partitions):
            for stem, terms, script in (
                ("streamed", _STREAMED, self._stream),
                ("listed", _LISTED, self._list),
                ("guarded", _GUARDED, self._hold),
                ("tenant", None, self._notify),
            ):
                name = name_on(partition, partitions, stem)
                self._scripts[name] = script(name, random.Random(f"{seed}/{name}"))
                if terms is not None:
                    self.rules[name] = terms

    def add_with_target(self, rule: str, config: str, script: Script) -> None:
        self.with_targets[rule] = config
        self._scripts[rule] = script

    def take_tenants(self) -> list[str]:
        """Leave the tenants' events to the caller."""
        self.with_senders = [name for name in self._scripts if name not in {*self.rules, *self.with_targets}]
        for tenant in self.with_senders:
            del self._scripts[tenant]
        return self.with_senders

    def config(self) -> str:
        """The rules as holdback.toml has them."""
        return "".join(self.with_targets.values()) + "".join(
            f"[rules.{name}]\nassume_known = {terms.limit + 1}\nmin_count = {terms.limit}\nmax_count = {terms.limit}\n"
            f'deletion_delay = "{terms.deletion_delay_ms}ms"\nrefresh = "{terms.refresh_ms}ms"\n'
            for name, terms in self.rules.items()
        )

    def round(self) -> list[tuple[str, str, Json]]:
        """Events with their topics and keys. All must be appended before any of the next round."""
        return [
            ("notices", event["tenant"], event)
            if "tenant" in event
            else ("commands" if "actor" in event else "records", event["rule"], event)
            for script in self._scripts.values()
            for event in next(script)
        ]

    def _stream(self, rule: str, chance: random.Random) -> Script:
        """Changes and deletions of few ids, so that records return while they wait and after they have gone."""
        versions = count(100)

        def event() -> Json:
            version = next(versions) - (99 if chance.random() < 0.05 else 0)
            common = {"rule": rule, "id": str(chance.randrange(150)), "version": version}
            if chance.random() < 0.25:
                return {"type": "deletion", **common}
            return {"type": "change", **common, "data": {"text": chance.randbytes(100).hex()}}

        while True:
            yield [event() for _ in range(15)]

    def _list(self, rule: str, chance: random.Random) -> Script:
        """Exports that take two rounds each. Some records miss one export, and some stay away for long."""
        prices, back_at = dict.fromkeys(map(str, range(40)), 0), Counter[str]()
        for number in count():
            prices[chance.choice(list(prices))] += 1
            for away in (2, 15):
                back_at[chance.choice(list(prices))] = number + away
            entries = [{"id": id_, "data": {"price": price}} for id_, price in prices.items() if back_at[id_] <= number]
            common = {"rule": rule, "listing": f"export-{number}"}
            as_of = (_FIRST_EXPORT + timedelta(days=number)).isoformat()
            yield [
                {"type": "listing.start", **common, "watermark": str(number), "as_of": as_of},
                {"type": "listing.page", **common, "records": entries[:10]},
            ]
            yield [
                {"type": "listing.page", **common, "records": entries[10:]},
                {"type": "listing.end", **common, "count": len(entries), "complete": True},
            ]

    def _hold(self, rule: str, chance: random.Random) -> Script:
        """Fill the target, use up the limit, delete the rest at once, and release the hold."""
        for stop_id in count(1):
            size = BULK if self.bulk_holds else 30
            self.bulk_holds -= size == BULK
            common: list[dict[str, Any]] = [{"rule": rule, "id": str(n), "version": stop_id} for n in range(size)]
            yield [{"type": "change", **one, "data": {"text": chance.randbytes(250).hex()}} for one in common]
            yield [{"type": "deletion", **one} for one in common[: _GUARDED.limit]]
            yield [{"type": "truncate", "rule": rule}]
            yield from [[]] * chance.randrange(1, 6)
            waiting = size - _GUARDED.limit
            yield [{"type": "release", "rule": rule, "actor": "load", "stop_id": stop_id, "count": waiting}]
            while self.releases[rule] < stop_id:
                yield []

    def _notify(self, tenant: str, chance: random.Random) -> Script:
        """One request begins in each round, and takes its steps in any order over the next few."""
        under_way: list[Script] = []
        for number in count():
            size = BULK if self.bulk_requests else chance.randint(1, 3)
            self.bulk_requests -= size == BULK
            under_way.append(_request(tenant, f"r{number}", size, chance))
            steps = [(request, next(request, None)) for request in under_way]
            under_way = [request for request, events in steps if events is not None]
            yield [event for _, events in steps for event in events or ()]


def _request(tenant: str, request_id: str, size: int, chance: random.Random) -> Script:
    recipients = [f"u{n}" for n in chance.sample(range(max(size, 20)), size)]
    named = {"tenant": tenant, "request_id": request_id}
    wording = {"definition": "review", "title": f"Review {request_id}", "channels": ["email"]}
    notification = {"type": "notification", **named, **wording, "recipients": recipients}
    cancellation = {"type": "cancellation", **named}
    unclaimed, cancelled = set(recipients), size < BULK and chance.random() < 0.1
    if cancelled:
        yield [cancellation]
    yield [notification]
    for step in chance.sample(["claim", "claim", "cancel", "race", "repeat", "rest"], 4):
        recipient = chance.choice(recipients)
        delivery = {"tenant": tenant, "delivery_id": f"{request_id}/{recipient}/email"}
        events: list[Json] = [notification] if step == "repeat" else []
        granted = step in ("claim", "race") and recipient in unclaimed and not cancelled
        if step in ("claim", "race"):
            unclaimed.discard(recipient)
            events.append({"type": "delivery.claim", **delivery, "sender": f"sender-{chance.randrange(3)}"})
        if step in ("cancel", "race"):
            cancelled = True
            events.append(cancellation)
        if granted:
            handle = f"<{delivery['delivery_id']}>"
            events.append({"type": "delivery.result", **delivery, "attempt": 1, "ok": True, "handle": handle})
        yield events
