"""The records that delete a row for which Debezium wrote no delete, as after a truncate."""

from msgspec import Raw

from .meaning import OLD_KEY, Interpreter
from .payload import Record

# These describe the row's last change, so they would be wrong on its delete.
_STALE_HEADERS = (OLD_KEY, "__op")


def deletion_of(last: Record, interpreter: Interpreter, time_ms: int) -> list[Record]:
    """What Debezium would have written, given the row's last record.

    Some sinks act only on the delete event, some only on the tombstone, and one that flattens drops a delete whose
    `before` is null.
    """
    headers = [header for header in last.headers if header[0] not in _STALE_HEADERS]
    tombstone = Record(last.partition, time_ms, last.key, None, headers)
    meaning = interpreter.read(last, 0)
    if last.value is None or meaning.kind != "change":
        return [tombstone]

    def deleted(fields: dict[str, object]) -> dict[str, object] | None:
        if meaning.enveloped:
            times = {"ts_ms": time_ms, "ts_us": time_ms * 1000, "ts_ns": time_ms * 1_000_000}
            stamps = {name: time for name, time in times.items() if name in fields}
            return fields | stamps | {"before": fields.get("after"), "after": None, "op": "d"}
        if "__deleted" in fields:
            mark = True if fields["__deleted"] in (False, Raw(b"false")) else "true"
            return fields | {"__deleted": mark} | ({"__op": "d"} if "__op" in fields else {})
        return None

    value = interpreter.converters.rewrite(last.value, deleted)
    return [tombstone] if value is None else [Record(last.partition, time_ms, last.key, value, headers), tombstone]
