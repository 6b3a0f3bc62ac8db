"""The id that a message keeps on every attempt, and that a webhook's signature covers."""

import hashlib

from ...schemas.jsontext import dumps


def message_id(*parts: str | int) -> str:
    """The same id for the same parts, in characters that any header can carry. A signed id may hold no full stop."""
    return "msg_" + hashlib.sha256(dumps(parts)).hexdigest()[:32]
