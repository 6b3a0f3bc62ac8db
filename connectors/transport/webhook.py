"""A JSON POST, signed as Standard Webhooks specifies."""

from datetime import UTC, datetime

import standardwebhooks

from .config import WebhookSection, signing_keys
from .deadline import Deadline
from .http import Answer, post


class Webhook:
    """Safe to share between threads."""

    def __init__(self, config: WebhookSection) -> None:
        self._config = config
        self._signers = [standardwebhooks.Webhook(key) for key in signing_keys(config.secret)]

    def post(self, id: str, body: bytes, deadline: Deadline | None = None) -> Answer:
        """Make one attempt, or raise `SendError`. Every attempt at a message has the same `signing.message_id`."""
        now = datetime.now(UTC).replace(microsecond=0)
        headers = {
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            # As text, because standardwebhooks 1.0 would sign the `repr` of bytes.
            "webhook-signature": " ".join(signer.sign(id, now, body.decode()) for signer in self._signers),
        }
        return post(self._config.url.get_secret_value(), body, headers, deadline or Deadline(self._config.timeout_s))
