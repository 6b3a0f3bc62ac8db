"""Tokens, and the two things that are signed with them: browser sessions and forwarded queries.

Each is signed with its own caller's token. So any worker can check it without shared storage, it carries no more than
that token's rights, and removing a token ends its sessions and nobody else's.
"""

import hashlib
import hmac
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Final, Self
from urllib.parse import quote, unquote

from pydantic import SecretStr

from ....tables.errors import StateError
from ...config.tokens import TokenConfig, check_tokens
from ..problems import Problem, unauthenticated
from .callers import Caller
from .local import TOKEN_FILE, kept_secret, machine_key_path

LOCAL_ACTOR: Final = "local"
SESSION_S: Final = 12 * 3600
# Long enough for two workers' clocks to disagree. A replay can only repeat the same read.
_FORWARD_S = 300


class Access:
    """The methods that give a `Caller` raise a `Problem` of status 401 instead of giving a doubtful one."""

    def __init__(self, tokens: Mapping[str, TokenConfig], *, clock: Callable[[], float] = time.time) -> None:
        check_tokens(tokens)
        self.generated = False
        """No tokens were configured, so the server must listen on loopback only and print `sign_in_link`."""
        self._clock = clock
        self._secrets = {name: config.token.get_secret_value() for name, config in tokens.items()}
        self._digests = {name: _digest(secret) for name, secret in self._secrets.items()}
        self._callers = {
            name: Caller(name, config.role, tuple(config.rules), tuple(config.tenants))
            for name, config in tokens.items()
        }

    @classmethod
    def open(cls, tokens: Mapping[str, TokenConfig], data: Path) -> Self:
        """The configured tokens, or else one for support that is kept in the data folder. May raise `StateError`."""
        if tokens:
            return cls(tokens)
        access = cls({LOCAL_ACTOR: TokenConfig(token=SecretStr(kept_secret(data / TOKEN_FILE)), role="support")})
        access.generated = True
        return access

    def sign_in_link(self, url: str) -> str | None:
        """For the generated token alone: a configured one is never printed."""
        return f"{url.rstrip('/')}/signin?token={quote(self._secrets[LOCAL_ACTOR])}" if self.generated else None

    def by_token(self, token: str) -> Caller:
        # Digests have one length, and every one is compared, so the time taken says nothing about any token.
        offered = _digest(token.strip())
        names = [name for name, digest in self._digests.items() if hmac.compare_digest(digest, offered)]
        if not names:
            raise unauthenticated("the token is not valid")
        return self._callers[names[0]]

    def new_session(self, caller: Caller) -> str:
        return self._seal(caller, self._secrets[caller.name], b"session", SESSION_S)

    def by_session(self, session: str) -> Caller:
        if caller := self._unseal(session, self._secrets.__getitem__, b"session"):
            return caller
        raise unauthenticated("the session has ended: sign in again")

    def csrf_token(self, session: str) -> str:
        return _sign(self._secrets[self.by_session(session).name], b"csrf", session.encode())

    def vouch(self, caller: Caller, query: bytes) -> str:
        """What a worker sends with a query that it forwards. The token itself never travels."""
        return self._seal(caller, self._worker_key(caller.name), b"forward " + query, _FORWARD_S)

    def by_voucher(self, voucher: str, query: bytes) -> Caller:
        with suppress(Problem):
            if caller := self._unseal(voucher, self._worker_key, b"forward " + query):
                return caller
        raise unauthenticated("this route is for workers that share this one's tokens")

    def countersign(self, caller: Caller, voucher: str, status: int, answer: bytes) -> str:
        """What the owner sends with its answer, to show that it too is one of these workers."""
        return _sign(self._worker_key(caller.name), b"answer", voucher.encode(), b"%d" % status, answer)

    def _worker_key(self, name: str) -> str:
        try:
            return kept_secret(machine_key_path()) if self.generated else self._secrets[name]
        except StateError as error:
            raise Problem(502, "untrusted_worker", f"workers without tokens need a shared key: {error}") from None

    def _seal(self, caller: Caller, key: str, purpose: bytes, lifetime_s: int) -> str:
        claim = f"{quote(caller.name, safe='')}.{int(self._clock()) + lifetime_s}.{secrets.token_hex(8)}"
        return f"{claim}.{_sign(key, purpose, claim.encode())}"

    def _unseal(self, sealed: str, key_of: Callable[[str], str], purpose: bytes) -> Caller | None:
        claim, _, signature = sealed.rpartition(".")
        quoted, *rest = claim.rsplit(".", 2)
        caller = self._callers.get(unquote(quoted))
        if caller is None or not same(signature, _sign(key_of(caller.name), purpose, claim.encode())):
            return None
        return caller if self._clock() < int(rest[0]) else None


def same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(_digest(offered), _digest(expected))


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _sign(key: str, *parts: bytes) -> str:
    return hmac.new(key.encode(), b"".join(hashlib.sha256(part).digest() for part in parts), "sha256").hexdigest()
