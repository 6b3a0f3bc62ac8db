"""The demo's steps and their narration. Every figure is read from an outcome, the target or the webhook."""

import shutil
import textwrap
from typing import Any

import click

from ....connectors.alerts.explanation import in_brief
from ....connectors.alerts.wording import stop_cause, word_outcome
from ....connectors.text import counted
from ....schemas.notice_outcomes import Cancelled
from ....schemas.rule_outcomes import Applied, ListingAccepted, StopEnded, StopOpened
from ....schemas.topics import Topic
from ...web.panel.wording import asked
from ..terminal import command_line, plain
from .environment import CHANNEL, REFRESH_S, RULE, TENANT, Environment
from .shop import Storefront

_DISCONTINUED = 60
_DISCOUNTED = 25
_CUT_AT = 740
_RETURNING = 40


class Story:
    def __init__(self, env: Environment) -> None:
        self._env, self._shop = env, env.shop
        self.failure: Exception | None = None

    def run(self, exit_after: bool) -> None:
        """Runs in a thread beside the worker, and stops the worker when it ends."""
        worker = self._env.worker
        try:
            self._env.until(lambda: worker.runtime.ready, "the worker to start")
            self._sync()
            self._truncate()
            self._update()
            self._env.end_time_lapse()
            self._cancel()
            if not exit_after:
                self._invite()
                self._report_commands()
        except Exception as error:
            # After Ctrl-C the current step fails because the worker is stopping, which is no error.
            if not worker.stopping.is_set():
                self.failure = error
        finally:
            worker.stop()

    def _invite(self) -> None:
        self._env.wait_until_hold_is_listed()
        worker = self._env.worker
        _heading("Your turn: the hold is still open, and waiting deletes nothing. Settle it in the panel")
        click.echo(f"\n   {click.style(worker.access.sign_in_link(worker.url), underline=True)}\n")
        command = command_line("hold", "show", RULE, "--data", worker.config.server.data)
        click.echo(f"   Or in another terminal: {command}")
        _say("What you do is reported here. Ctrl-C ends the demo and removes its files.")

    def _report_commands(self) -> None:
        """Report each command, and what it did to the target, until the worker stops."""
        env, changed = self._env, False
        while True:
            match outcome := env.next_outcome(Topic.RULE_OUTCOMES):
                case Applied(rule=rule, repeated=False) if rule == RULE:
                    _heading(asked(outcome))
                    changed = True
                case StopOpened(rule=rule) | StopEnded(rule=rule) if rule == RULE:
                    _say(word_outcome(outcome).text)
                case None if changed:
                    _say(self._stock())
                    changed = False
                case None:
                    env.pause(0.1)

    def _sync(self) -> None:
        env = self._env
        _heading("1. A shop's catalogue syncs from a CSV export to its storefront's SQLite table")
        listing = self._export()
        _say(f"The export lists {listing.count:,} products. {self._stock()}")
        skus = self._shop.discontinue(_DISCONTINUED)
        env.worker.client.send(*({"type": "deletion", "rule": RULE, "id": sku, "batch": "clearance"} for sku in skus))
        env.until(lambda: env.counts().withdrawn == len(skus), "the deletions")
        _say(f"The shop discontinues {len(skus):,}, within the limit of {env.counts().limit:,}. {self._stock()}")

    def _truncate(self) -> None:
        env = self._env
        _heading("2. The export job breaks, and writes only part of the file")
        listing = self._export(_CUT_AT)
        _say(f"It lists {listing.count:,} products. The {listing.marked:,} that are missing are only marked.")
        env.pause(REFRESH_S)
        env.sync(_CUT_AT)
        opened = env.outcome(Topic.RULE_OUTCOMES, StopOpened)
        _say(f"The next export is cut short too. {stop_cause(opened)}")
        _say(f"So hold {opened.stop_id} opens. {self._stock()}")
        _say(f"{in_brief(env.explanation(opened.stop_id))} That is what a file looks like when its end is cut off.")

    def _update(self) -> None:
        _heading("3. Updates go on")
        before, waiting = self._shop.storefront().prices, self._env.counts().waiting
        prices = self._shop.discount(_DISCOUNTED)
        self._export(_CUT_AT + _RETURNING)
        self._env.until(lambda: prices.items() <= self._shop.storefront().prices.items(), "the new prices")
        changed = len(self._shop.storefront().prices.items() - before.items())
        self._env.drain()
        counts = self._env.counts()
        _say(
            f"Another export gets a little further. {changed:,} new prices reach the storefront, "
            f"{waiting - counts.waiting:,} missing products come back, and {counts.held:,} stay held."
        )

    def _cancel(self) -> None:
        _heading("4. Two notifications are taken back")
        self._notify("order-1", "Your order is delayed", delay="10m")
        told, got = self._withdraw("order-1").told, len(self._env.receiver.messages)
        _say(
            f"One is cancelled during its delay: {counted(told, 'recipient') if told else 'nobody'} saw it, "
            f"and the webhook got {counted(got, 'message') if got else 'nothing'}."
        )
        self._notify("order-2", "Your order has shipped")
        sent = self._received("notice.delivered")
        self._withdraw("order-2")
        recall = self._received("notice.recalled")
        _say(
            f'The other reaches the webhook: "{sent["title"]}". It is then cancelled, '
            f"and the webhook gets a recall of {recall['delivery_id']}."
        )

    def _export(self, rows: int | None = None) -> ListingAccepted:
        self._env.sync(rows)
        return self._env.outcome(Topic.RULE_OUTCOMES, ListingAccepted)

    def _stock(self) -> str:
        """Describe the target's table, once it has as many products on sale as the ledger knows."""

        def agreed() -> Storefront | None:
            storefront = self._shop.storefront()
            return storefront if len(storefront.prices) == self._env.counts().known else None

        self._env.drain()
        storefront = self._env.until(agreed, "the target")
        withdrawn = f", and {storefront.withdrawn:,} soft-deleted" if storefront.withdrawn else ""
        return f"The storefront has {len(storefront.prices):,} on sale{withdrawn}."

    def _notify(self, request_id: str, title: str, **more: str) -> None:
        request = {"type": "notification", "tenant": TENANT, "request_id": request_id, "definition": "order.update"}
        self._env.worker.client.send(
            {**request, "recipients": ["customer-7"], "channels": [CHANNEL], "title": title, **more}
        )

    def _withdraw(self, request_id: str) -> Cancelled:
        self._env.worker.client.send({"type": "cancellation", "tenant": TENANT, "request_id": request_id})
        return self._env.outcome(Topic.NOTICE_OUTCOMES, Cancelled)

    def _received(self, kind: str) -> Any:
        messages = self._env.receiver.messages
        return self._env.until(lambda: next((m["data"] for m in list(messages) if m["type"] == kind), None), kind)


def _heading(text: str) -> None:
    click.secho(f"\n{plain(text)}", bold=True)


def _say(text: str) -> None:
    width = min(max(shutil.get_terminal_size().columns, 40), 110) - 1
    click.echo(textwrap.fill(plain(text), width, initial_indent="   ", subsequent_indent="   ", break_on_hyphens=False))
