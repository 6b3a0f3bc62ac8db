"""Rows that the sink does not have. An update that leaves columns out must not be what brings one in."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import msgspec

from ...schemas.rejections import InputError
from .lookback import Fingerprint, Past
from .meaning import NEW_KEY, OLD_KEY, Interpreter
from .payload import Record
from .placeholders import Placeholders, RowChange
from .stops import ManualStops

T = TypeVar("T")

MISSING = "(not in the sink)"
"""The `remote_id` of a row that was refused. The ledger keeps it, and puts it on the row's later outcomes."""

_MAX_UNCONFIRMED = 100_000
_MAX_MOVES = 10_000
_MAX_MOVE_GAP_MS = 1000


class GateOutcome(msgspec.Struct, gc=False):
    type: str
    seq: int = 0
    id: str | None = None
    remote_id: str | None = None
    payload: str | None = None
    trailers: list[str] = []
    change_payload: str | None = None
    retry_of: int | None = None


class _Move(NamedTuple):
    """The delete with which a key change begins."""

    old_id: str
    lsn: int
    deletion: Fingerprint


_Moves = OrderedDict[str | None, _Move]


class IncompleteRow(InputError):
    """The sink needs a whole row, and the gate has only part of it."""


class MissingRows:
    def __init__(
        self,
        interpreter: Interpreter,
        placeholders: Placeholders,
        stops: ManualStops,
        look_back: Callable[[Iterable[Fingerprint]], dict[Fingerprint, Past]],
        max_bytes: int,
    ) -> None:
        self._interpreter, self._placeholders, self._stops = interpreter, placeholders, stops
        self._look_back, self._max_bytes = look_back, max_bytes
        self._unconfirmed: OrderedDict[str | None, bool] = OrderedDict()
        """Whether each row is missing, for outcomes that were published before the ledger had the receipt."""
        self._moves: _Moves = OrderedDict()
        """Recent key changes, by the new key's id."""
        self._pasts: dict[Fingerprint, Past] = {}
        self._coming: Callable[[], Iterable[tuple[GateOutcome, Record]]] = tuple
        self._stops_known = False

    def expect(self, coming: Callable[[], Iterable[tuple[GateOutcome, Record]]]) -> None:
        """Begin a batch. `coming` gives its later outcomes, so that one look back serves them all."""
        self._coming, self._stops_known, self._pasts = coming, False, {}

    def is_missing(self, outcome: GateOutcome) -> bool:
        return self._unconfirmed.get(outcome.id, outcome.remote_id == MISSING)

    def receipt_fields(self, outcome: GateOutcome, *, missing: bool) -> dict[str, Any]:
        """Note whether the sink lacks the row now. The fields make the ledger note it too."""
        _remember(self._unconfirmed, outcome.id, missing, _MAX_UNCONFIRMED)
        return {"remote_id": MISSING if missing else outcome.id}

    def note_deletion(self, record: Record) -> None:
        """For a delete that is not written. If it begins a key change, the new row may need the old one's values."""
        self._note_move(record, self._moves)

    def records(self, outcome: GateOutcome, record: Record) -> list[Record]:
        """What to write for the outcome's record. Raises `InputError` if the sink needs more than can be found."""
        if (change := self._incomplete(outcome, record, self._moves)) is None:
            return [record]
        successor = self._successor(outcome, change, self._moves)
        if successor is not None and successor not in self._pasts:
            self._pasts = self._look_back(chain([successor], self._wanted()))
        past = Past() if successor is None else self._pasts[successor]
        if past.table != change.meaning.table:
            past = Past()
        if change.meaning.patch and past.document:
            return [*past.document, record]
        unknown = [name for name in change.unavailable if name not in past.columns]
        if change.unavailable and not unknown:
            return [self._fitting(self._placeholders.fill(change, past.columns))]
        if not past.began and not self._lacks(outcome, record):
            return [record]  # The row is older than the gate, so only the ledger lacked it.
        raise _refusal(unknown)

    def _lacks(self, outcome: GateOutcome, record: Record) -> bool:
        """An outcome is published again when the sink has refused or lost something, perhaps the row's create."""
        if outcome.type == "restored" or outcome.retry_of is not None:
            return True
        return self.is_missing(outcome) or _header(record, OLD_KEY) is not None

    def _note_move(self, deletion: Record, moves: _Moves) -> None:
        if new_id := self._id_in(deletion, NEW_KEY):
            meaning = self._interpreter.read(deletion, 0)
            _remember(moves, new_id, _Move(meaning.id, meaning.lsn, Fingerprint.of(deletion)), _MAX_MOVES)

    def _incomplete(self, outcome: GateOutcome, record: Record, moves: _Moves) -> RowChange | None:
        """The change, if it holds only part of a row that the sink may lack. A key change's delete goes in `moves`."""
        if outcome.type == "withdrawn":
            self._note_move(record, moves)
        elif self._lacks(outcome, record) or (outcome.type == "created" and self._may_have_deferred(record)):
            change = self._placeholders.read(record)
            return None if change is None or change.whole else change
        return None

    def _may_have_deferred(self, record: Record) -> bool:
        if not self._stops_known:
            self._stops.catch_up()
            self._stops_known = True
        return self._stops.may_have_deferred(record)

    def _id_in(self, record: Record, header: str) -> str | None:
        try:
            return self._interpreter.read_key(_header(record, header))[0]
        except InputError:
            return None

    def _successor(self, outcome: GateOutcome, change: RowChange, moves: _Moves) -> Fingerprint | None:
        """The record just before which the row had the values that the change leaves out, if it is worth seeking."""
        record, move = change.record, moves.get(outcome.id)
        if not change.meaning.moved_in:
            # The search has failed before, and repeating it for each update of a busy row would hold up all others.
            hopeless = outcome.type == "updated" and outcome.retry_of is None
            return None if hopeless else Fingerprint.of(record)
        if move is None or move.old_id != self._id_in(record, OLD_KEY):
            return None
        # The row may have made the same move before.
        if move.lsn and change.meaning.lsn:
            is_same = move.lsn == change.meaning.lsn
        else:
            is_near = abs(record.time_ms - move.deletion.time_ms) <= _MAX_MOVE_GAP_MS
            is_same = is_near and not self._may_have_deferred(record)
        return move.deletion if is_same else None

    def _wanted(self) -> Iterator[Fingerprint]:
        moves = self._moves.copy()
        for outcome, record in self._coming():
            try:
                change = self._incomplete(outcome, record, moves)
            except InputError:
                continue  # It is refused when its turn comes.
            if change and (successor := self._successor(outcome, change, moves)):
                yield successor

    def _fitting(self, record: Record) -> Record:
        parts = (record.key, record.value, *(value for _, value in record.headers))
        if sum(len(part or b"") for part in parts) > self._max_bytes:
            raise IncompleteRow(
                "too_large",
                "with the values that Debezium left out, it is too large for that topic. "
                "Raise max.message.bytes there, restart the worker, and retry the record",
            )
        return record


def _refusal(columns: list[str]) -> IncompleteRow:
    if columns:
        lack = f"Debezium's placeholder for {', '.join(columns)}"
        cure = "REPLICA IDENTITY FULL, or Debezium's ReselectColumnsPostProcessor,"
    else:
        lack, cure = "only the fields that changed", "capture.mode=change_streams_update_full"
    return IncompleteRow(
        "invalid",
        f"the sink may lack the row, its last change has {lack}, and the rest was not found on the raw topic. "
        "Insert the row in the source again, or have Debezium take an incremental snapshot of it if it is there. "
        f"{cure} prevents this",
    )


def _header(record: Record, name: str) -> bytes | None:
    for header, value in record.headers:
        if header == name:
            return value or b""
    return None


def _remember(recent: OrderedDict[str | None, T], key: str | None, value: T, limit: int) -> None:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > limit:
        recent.popitem(last=False)
