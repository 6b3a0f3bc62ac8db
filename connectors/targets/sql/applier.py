"""Finding a way to apply changes that are refused together, so that each is refused only for a fault of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from .changes import Change, alike
from .dialects import Refusal
from .ordering import Move, in_order, read_moves
from .parking import park
from .statements import Statements

# The first pass settles what constraints explain. Later ones are for what they do not, such as a trigger's demands.
_PASSES = 8


class Applier:
    """Each call takes changes to different records."""

    def __init__(self, statements: Statements, on_applied: Callable[[Sequence[Change]], None]) -> None:
        self._statements, self._layout, self._on_applied = statements, statements.layout, on_applied
        self._successes = 0
        self._refused: dict[Change, tuple[Refusal, int]] = {}
        """With the count of successes at the time: until that grows, the answer would be the same."""

    def settle(self, changes: list[Change]) -> dict[Change, Refusal]:
        """Applies as many as the table will take, and returns the others."""
        # 1. Apply what can be applied: in the constraints' order, or as it comes if a value cannot even be read.
        moves: list[Move] = []
        self._statements.attempt(lambda: moves.extend(read_moves(self._statements, changes)))
        ordered = [move.change for group in in_order(self._layout, moves) for move in group]
        self._halve([[change] for change in ordered or changes], {})
        for number in range(_PASSES):
            # 2. Offer the rest again, in the order that the table's constraints ask for.
            hopeful = [change for change in changes if change in self._refused]
            hopeful = [change for change in hopeful if self._refused[change][0].cause != "value"]
            successes, moves = self._successes, read_moves(self._statements, hopeful)
            groups = in_order(self._layout, moves[::-1] if number % 2 else moves)
            by_change = {move.change: move for move in moves}
            self._halve([[move.change for move in group] for group in groups], by_change)
            if self._successes == successes:
                # 3. A cycle may run through something that the catalog does not explain.
                moves = [move for move in moves if self._refused[move.change][0].cause != "reference"]
                if len(moves) < 2 or self._try_cycle(moves):
                    break
        return {change: self._refused.pop(change)[0] for change in changes if change in self._refused}

    def _halve(self, groups: list[list[Change]], moves: dict[Change, Move]) -> None:
        """Until the changes at fault stand alone. A group of several is a cycle, and is not split at first."""
        changes = [change for group in groups for change in group]
        if len(groups) == 1 < len(changes):
            if refusal := self._try_cycle([moves[change] for change in changes]):
                self._halve([[change] for change in changes], moves)
                self._note_cycle(changes, refusal)
        elif len(groups) == len(changes) and all(self._is_still_refused(change) for change in changes):
            return
        elif self.apply(changes) and len(groups) > 1:
            self._halve(groups[: len(groups) // 2], moves)
            self._halve(groups[len(groups) // 2 :], moves)

    def _is_still_refused(self, change: Change) -> bool:
        return change in self._refused and self._refused[change][1] == self._successes

    def apply(self, changes: Sequence[Change]) -> Refusal | None:
        """All or none, in the order given."""

        def apply() -> None:
            for run in alike(changes):
                self._statements.apply(run)

        return self._all_or_none(changes, apply)

    def _try_cycle(self, moves: Sequence[Move]) -> Refusal | None:
        """With constraints deferred, and then with unique values parked: as null if they can be, else as stand-ins."""
        changes = sorted((move.change for move in moves), key=lambda change: (change.action, len(change.columns)))

        def apply(with_null: bool | None) -> None:
            with self._layout.dialect.deferred(self._statements.connection):
                if with_null is not None:
                    park(self._statements, moves, with_null=with_null)
                    for run in alike(change for change in changes if change.action == "upsert"):
                        self._statements.insert(run)
                for run in alike(changes):
                    self._statements.apply(run)

        refusals = []
        for with_null in (None, True, False):
            if (refusal := self._all_or_none(changes, partial(apply, with_null))) is None:
                return None
            refusals.append(refusal)
        return refusals[1]

    def _all_or_none(self, changes: Sequence[Change], apply: Callable[[], None]) -> Refusal | None:
        refusal = self._statements.attempt(apply)
        if refusal is None:
            self._successes += 1
            for change in changes if self._refused else ():
                self._refused.pop(change, None)
            self._on_applied(changes)
        elif len(changes) == 1:
            self._refused[changes[0]] = refusal, self._successes
        return refusal

    def _note_cycle(self, changes: list[Change], refusal: Refusal) -> None:
        for change in changes:
            if change in self._refused:
                own, successes = self._refused[change]
                self._refused[change] = replace(own, in_cycle=refusal.message), successes
