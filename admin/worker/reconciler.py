"""Keeps the connectors that run in step with the file, the worker's partitions and the rules made from templates."""

import logging
import threading
import time
from collections.abc import Hashable
from functools import partial

from ...agents.records.state import Rule, rules_table
from ...connectors.runtime.context import Context
from ...connectors.runtime.removed import RemovedConnectors, UnfitTemplate
from ...connectors.runtime.supervisor import Supervisor
from ...connectors.targets.config import SqlTargetConfig
from ...schemas.topics import Side, Topic
from ...streams.messages import Batch
from ...streams.runtime import OwnedElsewhere, Unavailable
from ...tables.store import Store
from ...tables.table import Transaction
from ..config import Config, RuleConfig
from . import wiring
from .wiring import Plan, Plans

logger = logging.getLogger(__name__)

_RETRY_S = 0.2


class Reconciler:
    """Its methods are called from the tasks' threads, so all that reads a store is left to a thread of its own."""

    def __init__(self, config: Config, context: Context, supervisor: Supervisor, panel_url: str) -> None:
        self._config, self._context, self._supervisor, self._panel_url = config, context, supervisor, panel_url
        self._changed = threading.Condition()
        self._is_closed = False
        self._running: dict[Hashable, Plans] = {}
        """By owner: "outbox", "senders", a partition, or a partition and a rule."""
        self._rules: dict[int, dict[str, RuleConfig | None]] = {}
        """For each partition that this worker has, the rules that have connectors."""
        self._due: dict[int, set[str] | None] = {}
        """By partition, the rules to look at. None for all."""
        self._heads: dict[int, dict[Topic, int]] = {}
        """Where the feeds were at a partition's last command. Its store reflects every message before that."""
        threading.Thread(target=self._work, name="reconciler", daemon=True).start()

    def start_outbox(self) -> None:
        with self._changed:
            self._run("outbox", wiring.outbox(self._config, self._panel_url))

    def start_senders(self) -> None:
        with self._changed:
            self._run("senders", wiring.senders(self._config))

    def on_assigned(self, partition: int) -> None:
        with self._changed:
            self._rules[partition], self._due[partition] = {}, None
            self._changed.notify()

    def on_revoked(self, partition: int) -> None:
        with self._changed:
            self._due.pop(partition, None)
            for owner in [partition, *((partition, name) for name in self._rules.pop(partition, ()))]:
                self._running.pop(owner, None)
                self._supervisor.stop(owner)

    def on_committed(self, partition: int, batch: Batch) -> None:
        wanted = Topic.RULE_OUTCOMES
        answers = [output for output in batch.outputs if output[0] is wanted]
        if names := {key.decode() for _, key, value in answers if key and b'"action":"rule.' in value}:
            with self._changed:
                self._heads[partition] = {topic: feed.head(partition) for topic, feed in self._context.feeds.items()}
                self._note(partition, names)

    def reload(self, config: Config) -> None:
        with self._changed:
            self._config = config
            for owner, start in (("outbox", self.start_outbox), ("senders", self.start_senders)):
                if owner in self._running:
                    start()
            for partition in self._rules:
                self._note(partition, None)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _note(self, partition: int, names: set[str] | None) -> None:
        if partition in self._rules:
            noted = self._due.get(partition, set())
            self._due[partition] = None if names is None or noted is None else noted | names
            self._changed.notify()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._due or self._is_closed)
                if self._is_closed:
                    return
                partition = next(iter(self._due))
                names, config, rules = self._due.pop(partition), self._config, self._rules[partition]
            try:
                self._reconcile(partition, names, config, rules)
            except Exception as error:
                if not (self._is_closed or isinstance(error, Unavailable | OwnedElsewhere)):
                    logger.exception("The connectors of partition %d were not brought up to date.", partition)
                time.sleep(_RETRY_S)
                with self._changed:
                    self._note(partition, names)

    def _reconcile(
        self, partition: int, names: set[str] | None, config: Config, rules: dict[str, RuleConfig | None]
    ) -> None:
        """`rules` is the partition's entry in `_rules`. If it has been replaced, the partition was lost meanwhile."""
        assert self._context.query is not None
        heads = self._heads.get(partition, {})
        made: dict[str, Rule] = self._context.query(Side.RECORDS, partition, partial(_made_from_templates, names))
        for name, stored in made.items():
            if not stored.listings and stored.record_seq == (stored.former.record_seq if stored.former else 0):
                for topic, head in heads.items():
                    self._context.feeds[topic].skip_before(name, head)
        declared = [name for name in names or config.rules if self._context.partition_of(name) == partition]
        for name in dict.fromkeys([*declared, *(() if names else [*made, *rules])]):
            rule, plans = _plans_of(config, name, made.get(name))
            with self._changed:
                if self._rules.get(partition) is not rules:
                    return
                self._run_rule(partition, name, rule, plans)
        if names is None:
            sources = {name for name, rule in rules.items() if rule is None or rule.source}
            targets = {name for name, rule in rules.items() if rule is None or rule.target or rule.debezium}
            fitting = {name for name, rule in rules.items() if rule}
            statuses = Plan(object(), lambda: [RemovedConnectors(partition, sources, targets, fitting)])
            with self._changed:
                if self._rules.get(partition) is rules:
                    self._run(partition, wiring.alerts(config, partition, self._panel_url) | {"statuses": statuses})

    def _run_rule(self, partition: int, name: str, rule: RuleConfig | None, plans: Plans) -> None:
        rules, key = self._rules[partition], f"rules.{name}.target"
        before, running = rules.pop(name, None), self._running.get((partition, name), {}).get(key)
        if before and rule and running and key in plans and running.made_of == plans[key].made_of:
            if isinstance(before.target, SqlTargetConfig) and isinstance(rule.target, SqlTargetConfig):
                # The target goes on running, and must know of the rules that now share its table.
                before.target.share_table(rule.target.scopes)
            rule = rule.model_copy(update={"target": before.target})
        if plans:
            rules[name] = rule
        self._run((partition, name), plans)
        if not plans:
            del self._running[partition, name]

    def _run(self, owner: Hashable, plans: Plans) -> None:
        running = self._running.get(owner, {})
        same = {name for name in running.keys() & plans.keys() if running[name].made_of == plans[name].made_of}
        changed = [name for name in plans if name not in same]
        for name in running.keys() - plans.keys():
            self._supervisor.remove(owner, name)
        self._supervisor.stop(owner, changed)
        for name in changed:
            try:
                self._supervisor.start(owner, {name: plans[name].make()})
            except Exception:
                logger.exception("%s cannot be started. The other connectors run without it.", name)
        self._running[owner] = plans


def _made_from_templates(names: set[str] | None, store: Store) -> dict[str, Rule]:
    table = rules_table(Transaction(store))
    rules = (rule for _, rule in table.scan()) if names is None else (table.get((name,)) for name in names)
    return {rule.name: rule for rule in rules if rule and rule.template}


def _plans_of(config: Config, name: str, stored: Rule | None) -> tuple[RuleConfig | None, Plans]:
    if name in config.rules:
        return config.rules[name], wiring.of_rule(name, config.rules[name])
    if stored is None or stored.template is None:
        return None, {}
    try:
        rule = config.from_template(stored.template.template, stored.template.variables)
    except ValueError as error:
        cause = str(error)
        return None, {f"rules.{name}.template": Plan(cause, lambda: [UnfitTemplate(name, cause)])}
    # A rule that was deleted and added again between two looks is a new one, though its configuration is the same.
    plans = wiring.of_rule(name, rule)
    return rule, {key: plan._replace(made_of=(plan.made_of, stored.former)) for key, plan in plans.items()}
