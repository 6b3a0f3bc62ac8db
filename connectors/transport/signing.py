"""Message ids, and the symmetric signature of the Standard Webhooks specification."""

import base64
import hashlib
import hmac
from collections.abc import Sequence

from ...schemas.jsontext import dumps


def message_id(*parts: str | int) -> str:
    """The same id for the same parts, in characters that any header can carry. A signed id may hold no full stop."""
    return "msg_" + hashlib.sha256(dumps(parts)).hexdigest()[:32]


def signing_keys(secret: str) -> list[bytes]:
    """The keys in `whsec_…` secrets. While one replaces another, there are two with a space between."""
    try:
        keys = [
            base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
            for text in (word.removeprefix("whsec_") for word in secret.split())
        ]
    except ValueError:
        keys = []
    if not keys or not all(keys):
        raise ValueError("must be whsec_ followed by a key in base64, such as `openssl rand -base64 32` prints")
    return keys


def signed_headers(keys: Sequence[bytes], id: str, timestamp_s: int, body: bytes) -> dict[str, str]:
    signed = f"{id}.{timestamp_s}.".encode() + body
    signatures = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys)
    return {
        "webhook-id": id,
        "webhook-timestamp": str(timestamp_s),
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }
