"""Record outcomes, as targets read them."""

from typing import Final

import msgspec
from msgspec import Raw

from ...schemas.jsontext import NULL
from ...streams.messages import Message

UPSERTS: Final = frozenset({"created", "updated", "restored"})
FOR_TARGETS: Final = UPSERTS | {"withdrawn", "purged", "merged"}


class Outcome(msgspec.Struct, gc=False):
    """The fields that a target acts on, with the message that they came from."""

    type: str
    seq: int = 0
    at: str = ""
    id: str = ""
    data: Raw = NULL
    remote_id: str | None = None
    survivor: str | None = None
    erased: bool = False
    offset: int = 0
    value: bytes = b""


_decode = msgspec.json.Decoder(Outcome).decode


def read_outcome(message: Message) -> Outcome:
    outcome = _decode(message.value)
    outcome.offset, outcome.value = message.offset, message.value
    return outcome
