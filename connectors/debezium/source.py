"""The `source` block of a change event: which table it is from, and which transaction."""

from hashlib import sha256
from typing import Any

import msgspec

from .converters import Fields, is_object
from .ids import bounded


class Source(msgspec.Struct, gc=False, rename={"tx_id": "txId", "txn_number": "txnNumber"}):
    """Each connector fills its own few of these."""

    connector: Any = None
    db: Any = None
    schema: Any = None
    table: Any = None
    lsn: Any = None
    tx_id: Any = None
    gtid: Any = None
    commit_lsn: Any = None
    lsid: Any = None
    txn_number: Any = None
    file: Any = None
    pos: Any = None

    def table_name(self) -> str | None:
        """Stored with each row, so every later version must give the same name."""
        if not self.table:
            return None
        return bounded(".".join([str(part) for part in (self.db, self.schema, self.table) if part]).encode())


class _Transaction(msgspec.Struct, gc=False):
    id: Any = None


_read_source = msgspec.json.Decoder(Source).decode
_read_transaction = msgspec.json.Decoder(_Transaction).decode


def source_of(event: Fields) -> Source:
    return _read_source(event["source"]) if is_object(event.get("source")) else Source()


def batch_of(source: Source, event: Fields) -> str | None:
    """The name of the event's transaction, or else of a part of it. Two transactions never share a name."""
    names = [source.tx_id, source.gtid, source.commit_lsn]
    if type(source.lsid) is str and type(source.txn_number) is int:
        # MongoDB numbers transactions within a session, whose id is too long to type.
        names.append(f"{sha256(source.lsid.encode()).hexdigest()[:16]}:{source.txn_number}")
    if is_object(event.get("transaction")):
        names.append(_read_transaction(event["transaction"]).id)
    if source.file and type(source.pos) is int:
        names.append(f"{source.file}:{source.pos}")
    return next((bounded(str(name).encode()) for name in names if name and type(name) in (int, str)), None)
