"""Slack's `chat.postMessage` and `chat.update`, for text that must never be read as markup or as a mention."""

import html
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import msgspec

from ...schemas.jsontext import dumps
from ..text import clip, one_line
from .config import SlackSection
from .deadline import Deadline
from .failures import SendError
from .http import post

_SECTION_CHARS = 3000
# Slack refuses blocks of more than about 13,000 characters in all, and does not say how it counts them. So a message
# that it still finds too long is sent again at the second size.
_BLOCKS_BYTES = (12_000, 4000)
# Escaping can make this five times longer, and `chat.update` refuses more than 4,000.
_PREVIEW_CHARS = 750
_RATE_LIMIT_S = 30
_RATE_LIMITS = frozenset({"ratelimited", "rate_limited", "message_limit_exceeded"})
# Slack may have done part of the work before one of these.
_CRASHES = frozenset({"fatal_error", "internal_error"})
_TEMPORARY_ERRORS = _CRASHES | frozenset(
    {"request_timeout", "service_unavailable", "team_added_to_org"}
    | {"account_inactive", "invalid_auth", "missing_scope", "not_authed", "token_expired", "token_revoked"}
)


class _Reply(msgspec.Struct):
    ok: bool
    error: str = ""
    channel: str = ""
    ts: str = ""


class Slack:
    """Safe to share between threads."""

    def __init__(self, config: SlackSection) -> None:
        self._base = config.api_url.get_secret_value().rstrip("/")
        self._headers = {"authorization": f"Bearer {config.token.get_secret_value()}"}

    def post(self, channel: str, text: str, deadline: Deadline, *, link: str | None = None) -> str:
        """Returns a handle for `update`. It holds the channel's id, since `chat.update` takes no name or user."""
        fields = {"channel": channel, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        reply = self._call("chat.postMessage", fields, text, link, deadline)
        return f"{reply.channel}/{reply.ts}"

    def update(self, handle: str, text: str, deadline: Deadline) -> None:
        channel, _, ts = handle.partition("/")
        self._call("chat.update", {"channel": channel, "ts": ts}, text, None, deadline)

    def _call(self, method: str, fields: dict[str, Any], text: str, link: str | None, deadline: Deadline) -> _Reply:
        for max_bytes in _BLOCKS_BYTES:
            body = dumps(fields | _content(text, link, max_bytes))
            answer = post(f"{self._base}/{method}", body, self._headers, deadline)
            try:
                reply = msgspec.json.decode(answer.body, type=_Reply)
            except (msgspec.DecodeError, UnicodeDecodeError):
                raise SendError("the answer is not one of Slack's Web API: check api_url") from None
            if reply.error != "msg_blocks_too_long":
                break
        if reply.ok:
            return reply
        message = f"Slack answered {one_line(reply.error, 80)}"
        if reply.error in _RATE_LIMITS:
            raise SendError(message, retry_after_s=_RATE_LIMIT_S)
        raise SendError(message, permanent=reply.error not in _TEMPORARY_ERRORS, maybe_sent=reply.error in _CRASHES)


def _content(text: str, link: str | None, max_bytes: int) -> dict[str, Any]:
    """The blocks hold as much of the text as fits in `max_bytes` of JSON."""
    fitting = bisect_right(range(2, len(text) + 1), max_bytes, key=lambda n: len(dumps(_blocks(clip(text, n), link))))
    return {
        "text": _escaped(one_line(text, _PREVIEW_CHARS)),
        "blocks": _blocks(clip(text, fitting + 1), link),
        "parse": "none",
        "link_names": False,
    }


def _blocks(text: str, link: str | None) -> list[dict[str, Any]]:
    objects: list[dict[str, Any]] = [{"type": "plain_text", "text": part, "emoji": False} for part in _sections(text)]
    if link is not None:
        objects.append({"type": "mrkdwn", "text": f"<{_escaped(link)}|Open in Holdback>", "verbatim": True})
    return [{"type": "section", "text": each} for each in objects]


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _sections(text: str) -> Iterator[str]:
    rest = _escaped(text)
    while rest:
        end = _SECTION_CHARS
        if len(rest) > end and (entity := rest.find("&", end - len("&amp"), end)) >= 0:
            end = entity
        if rest[:end].strip():
            yield rest[:end]
        rest = rest[end:]
