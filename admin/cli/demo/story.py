"""What the shop does, and what is seen to follow. Every figure is read from an outcome, the target or the webhook."""

from collections.abc import Callable
from typing import Any

from ....connectors.alerts.wording import stop_cause, word_outcome
from ....connectors.text import counted
from ....schemas.notice_outcomes import Cancelled
from ....schemas.rule_outcomes import Applied, ListingAccepted, StopEnded, StopOpened
from ....schemas.topics import Topic
from ...web.panel.wording import asked
from .shop import Storefront
from .stage import CHANNEL, REFRESH_S, RULE, TENANT, Stage

Say = Callable[[str], None]

_DISCONTINUED = 60
_DISCOUNTED = 25
_CUT_AT = 740
_RETURNING = 40


class Story:
    def __init__(self, stage: Stage, heading: Say, say: Say) -> None:
        self._stage, self._shop, self._heading, self._say = stage, stage.shop, heading, say

    def play(self) -> None:
        self._stage.until(lambda: self._stage.worker.runtime.ready, "the worker to start")
        self._sync()
        self._truncate()
        self._update()
        self._cancel()

    def follow(self) -> None:
        """Report each command, and what it did to the target, until the worker stops."""
        stage, changed = self._stage, False
        while True:
            match outcome := stage.next_outcome(Topic.RULE_OUTCOMES):
                case Applied(rule=rule, repeated=False) if rule == RULE:
                    self._heading(asked(outcome))
                    changed = True
                case StopOpened(rule=rule) | StopEnded(rule=rule) if rule == RULE:
                    self._say(word_outcome(outcome).text)
                case None if changed:
                    self._say(_stock(self._caught_up()))
                    changed = False
                case None:
                    stage.pause(0.1)

    def _sync(self) -> None:
        stage = self._stage
        self._heading("1. A shop's catalogue syncs from a CSV export to its storefront's SQLite table")
        listing = self._export()
        self._say(f"The export lists {listing.count:,} products. {_stock(self._caught_up())}")
        skus = self._shop.discontinue(_DISCONTINUED)
        stage.worker.client.send(*({"type": "deletion", "rule": RULE, "id": sku, "batch": "clearance"} for sku in skus))
        stage.until(lambda: stage.counts().withdrawn == len(skus), "the deletions")
        self._say(
            f"The shop discontinues {len(skus):,}, within the limit of {stage.counts().limit:,}. "
            f"{_stock(self._caught_up())}"
        )

    def _truncate(self) -> None:
        stage = self._stage
        self._heading("2. The export job breaks, and writes only part of the file")
        listing = self._export(_CUT_AT)
        self._say(f"It lists {listing.count:,} products. The {listing.marked:,} that are missing are only marked.")
        stage.pause(REFRESH_S)
        stage.sync(_CUT_AT)
        opened = stage.outcome(Topic.RULE_OUTCOMES, StopOpened)
        self._say(f"The next export is cut short too. {stop_cause(opened)}")
        self._say(f"So hold {opened.stop_id} opens. {_stock(self._caught_up())}")

    def _update(self) -> None:
        self._heading("3. Updates go on")
        before, waiting = self._shop.storefront().prices, self._stage.counts().waiting
        prices = self._shop.discount(_DISCOUNTED)
        self._export(_CUT_AT + _RETURNING)
        self._stage.until(lambda: prices.items() <= self._shop.storefront().prices.items(), "the new prices")
        changed = len(self._shop.storefront().prices.items() - before.items())
        self._stage.drain()
        counts = self._stage.counts()
        self._say(
            f"Another export gets a little further. {changed:,} new prices reach the storefront, "
            f"{waiting - counts.waiting:,} missing products come back, and {counts.held:,} stay held."
        )

    def _cancel(self) -> None:
        self._heading("4. Two notifications are taken back")
        self._notify("order-1", "Your order is delayed", delay="10m")
        told, got = self._withdraw("order-1").told, len(self._stage.receiver.messages)
        self._say(
            f"One is cancelled during its delay: {counted(told, 'recipient') if told else 'nobody'} saw it, "
            f"and the webhook got {counted(got, 'message') if got else 'nothing'}."
        )
        self._notify("order-2", "Your order has shipped")
        sent = self._received("notice.delivered")
        self._withdraw("order-2")
        recall = self._received("notice.recalled")
        self._say(
            f'The other reaches the webhook: "{sent["title"]}". It is then cancelled, '
            f"and the webhook gets a recall of {recall['delivery_id']}."
        )

    def _export(self, rows: int | None = None) -> ListingAccepted:
        self._stage.sync(rows)
        return self._stage.outcome(Topic.RULE_OUTCOMES, ListingAccepted)

    def _caught_up(self) -> Storefront:
        """The table, once it holds what the ledger says that it should."""

        def agreed() -> Storefront | None:
            storefront = self._shop.storefront()
            return storefront if len(storefront.prices) == self._stage.counts().known else None

        self._stage.drain()
        return self._stage.until(agreed, "the target")

    def _notify(self, request_id: str, title: str, **more: str) -> None:
        request = {"type": "notification", "tenant": TENANT, "request_id": request_id, "definition": "order.update"}
        self._stage.worker.client.send(
            {**request, "recipients": ["customer-7"], "channels": [CHANNEL], "title": title, **more}
        )

    def _withdraw(self, request_id: str) -> Cancelled:
        self._stage.worker.client.send({"type": "cancellation", "tenant": TENANT, "request_id": request_id})
        return self._stage.outcome(Topic.NOTICE_OUTCOMES, Cancelled)

    def _received(self, kind: str) -> Any:
        messages = self._stage.receiver.messages
        return self._stage.until(lambda: next((m["data"] for m in list(messages) if m["type"] == kind), None), kind)


def _stock(storefront: Storefront) -> str:
    withdrawn = f", and {storefront.withdrawn:,} soft-deleted" if storefront.withdrawn else ""
    return f"The storefront has {len(storefront.prices):,} on sale{withdrawn}."
