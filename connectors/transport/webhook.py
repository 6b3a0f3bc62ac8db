"""A JSON POST, signed as Standard Webhooks specifies."""

import time

from .config import WebhookSection
from .deadline import Deadline
from .http import Answer, Endpoint
from .signing import signed_headers, signing_keys


class Webhook:
    """Safe to share between threads."""

    def __init__(self, config: WebhookSection) -> None:
        self._endpoint = Endpoint(config.url.get_secret_value())
        self._keys = signing_keys(config.secret.get_secret_value())
        self._timeout_s = config.timeout_s

    def post(self, id: str, body: bytes, deadline: Deadline | None = None) -> Answer:
        """Make one attempt, or raise `SendError`. Every attempt at a message has the same `signing.message_id`."""
        headers = signed_headers(self._keys, id, int(time.time()), body)
        return self._endpoint.post(body, headers, deadline or Deadline(self._timeout_s))

    def close(self) -> None:
        self._endpoint.close()
