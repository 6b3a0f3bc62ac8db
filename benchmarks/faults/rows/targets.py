"""PostgreSQL and webhook targets on two workers, with stops, kills and outages in the middle of a release."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from ..checker.topics import read
from ..load import name_on
from ..targets.database import Database
from ..targets.receiver import Receiver
from ..targets.rule import TargetRule
from ..trial import Row, Trial

T = TypeVar("T")

_MIX = {"created", "updated", "held", "withdrawn", "restored"}


class Scene:
    """Two workers, each with one rule that writes to a table and one that posts to a webhook."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self._database = Database(trial.held)
        self._targets: dict[str, Database | Receiver] = {"table": self._database, "hook": Receiver(trial.held)}
        self._rules = [
            TargetRule(trial, name_on(partition, trial.partitions, stem), target)
            for partition in range(trial.partitions)
            for stem, target in self._targets.items()
        ]
        self._victims = trial.begin(2)
        self._await_balance()

    def each(self, *steps: Callable[[TargetRule], T]) -> list[T]:
        """All the rules take the steps at the same time. Returns what the last step gave for each."""
        with ThreadPoolExecutor(len(self._rules)) as pool:
            return list(pool.map(lambda rule: [step(rule) for step in steps][-1], self._rules))

    def kill(self, disk: str) -> None:
        """The workers take turns. The victim is launched again at once, and this returns when it has a partition."""
        self._victims.reverse()
        victim = self._victims[0]
        victim.kill()
        if disk == "wiped":
            victim.wipe()
        victim.launch()
        self._await_balance()
        self.trial.note(f"killed, {disk}")

    def go_away(self) -> None:
        for target in self._targets.values():
            target.go_away()

    def await_errors(self) -> None:
        self.trial.until(lambda: all(self.each(TargetRule.target_error)), "every rule to show its target's error")

    def come_back(self) -> None:
        self.each(TargetRule.note_undone)
        for target in self._targets.values():
            target.come_back()
        self.trial.note("targets away and back")

    def note_spared(self, what: str) -> None:
        """Unless each target is short of what was published, a stop or a restore has had nothing to prevent."""
        if not all(spared := self.each(TargetRule.spared)):
            self.trial.result.problems.append(f"each rule should have withdrawals {what}, and they had {spared}")
        self.trial.note(f"{sum(spared)} {what}")

    def judge(self) -> None:
        trial, problems = self.trial, self.trial.result.problems
        trial.until(trial.traffic.pause, "the load to be acknowledged")
        self.each(TargetRule.settle)
        entries = read(trial.brokers, trial.prefix, ("record-outcomes",), trial.partitions)
        published = [json.loads(entry.value or b"") for entry in entries]
        verified = 0
        for rule in self._rules:
            outcomes = [outcome for outcome in published if outcome["rule"] == rule.name]
            trial.result.outcomes += len(outcomes)
            findings = rule.target.check(rule.name, outcomes, rule.promises)
            problems += [f"{rule.name}: {problem}" for problem in findings.problems()]
            if absent := _MIX - {outcome["type"] for outcome in outcomes}:
                problems.append(f"{rule.name} has no outcome of the types {sorted(absent)}")
            if rule.target is self._database:
                comparison = rule.verify()
                verified += comparison["examined"]
                if any(comparison["counts"].values()) or not (comparison["of_values"] and comparison["examined"]):
                    problems.append(f"{rule.name}: verify gave {comparison}")
        trial.note(f"{verified} rows verified")
        trial.traffic.flow()

    def _await_balance(self) -> None:
        self.trial.until(lambda: all(self.trial.await_sharing()), "each worker to have a partition")


def stops(scene: Scene) -> None:
    """One release is stopped and taken back. The next is stopped, and then runs to its end."""
    scene.each(TargetRule.release_part_way, TargetRule.stop, TargetRule.unstall)
    scene.trial.linger(2)
    scene.each(TargetRule.restore, TargetRule.resume, TargetRule.finish_restore)
    scene.note_spared("taken back unsent")

    scene.each(TargetRule.release_part_way, TargetRule.stop, TargetRule.unstall)
    scene.trial.linger(2)
    scene.note_spared("kept waiting by a stop")
    scene.each(TargetRule.resume, TargetRule.finish_release)


def kills(scene: Scene) -> None:
    """With a request and a batch in flight; and under a stop, between the restore and the resume."""
    for first, second in (("kept", "wiped"), ("wiped", "kept")):
        scene.each(TargetRule.release_part_way)
        scene.kill(first)
        scene.each(TargetRule.unstall, TargetRule.finish_release)

        scene.each(TargetRule.release_part_way, TargetRule.stop, TargetRule.unstall, TargetRule.restore)
        scene.kill(second)
        scene.each(TargetRule.resume, TargetRule.finish_restore)
        scene.note_spared("taken back unsent")


def outages(scene: Scene) -> None:
    """The first release is restored while the targets are away, with no stop. During the second a worker dies too."""
    scene.each(TargetRule.release_part_way)
    scene.go_away()
    scene.await_errors()
    scene.each(TargetRule.restore)
    scene.trial.linger(3)
    scene.come_back()
    scene.each(TargetRule.finish_restore)
    scene.note_spared("taken back unsent")

    scene.each(TargetRule.release_part_way)
    scene.go_away()
    scene.await_errors()
    scene.kill("wiped")
    scene.come_back()
    scene.each(TargetRule.finish_release)


def all_at_once(scene: Scene) -> None:
    """One release meets a stop, a kill and an outage, and is taken back."""
    scene.each(TargetRule.release_part_way, TargetRule.stop, TargetRule.unstall)
    scene.kill("wiped")
    scene.go_away()
    scene.each(TargetRule.restore, TargetRule.resume)
    scene.await_errors()
    scene.come_back()
    scene.each(TargetRule.finish_restore)
    scene.note_spared("taken back unsent")


def _play(script: Callable[[Scene], None], trial: Trial) -> None:
    scene = Scene(trial)
    script(scene)
    scene.judge()


ROWS = (
    Row("targets-kill", partial(_play, kills)),
    Row("targets-outage", partial(_play, outages)),
    Row("targets-stop", partial(_play, stops)),
    Row("targets-mixed", partial(_play, all_at_once)),
)
