"""Tokens, and the two things that are signed with them: browser sessions and forwarded queries.

Each is signed with its own caller's token. So any worker can check it without shared storage, it carries no more than
that token's rights, and removing a token ends its sessions and nobody else's.
"""

import hashlib
import hmac
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Final, Self
from urllib.parse import quote, unquote

from itsdangerous import BadSignature, TimestampSigner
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
    """The `by_` methods return the authenticated `Caller`, or raise a `Problem` of status 401."""

    def __init__(self, tokens: Mapping[str, TokenConfig]) -> None:
        self.replace_tokens(tokens)

    def replace_tokens(self, tokens: Mapping[str, TokenConfig]) -> None:
        """The sessions of a token that is gone, or whose secret has changed, end with it."""
        check_tokens(tokens)
        self.generated = False
        """No tokens were configured, so the server must listen on loopback only and print `sign_in_link`."""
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
        """None if tokens are configured, because a configured token is never printed."""
        return f"{url.rstrip('/')}/signin?token={quote(self._secrets[LOCAL_ACTOR])}" if self.generated else None

    def by_token(self, token: str) -> Caller:
        # Digests have one length, and every one is compared, so the time taken says nothing about any token.
        offered = _digest(token.strip())
        names = [name for name, digest in self._digests.items() if hmac.compare_digest(digest, offered)]
        if not names:
            raise unauthenticated("the token is not valid")
        return self._callers[names[0]]

    def new_session(self, caller: Caller) -> str:
        return self._session_signer(caller.name).sign(f"{quote(caller.name, safe='')}.{secrets.token_hex(8)}").decode()

    def by_session(self, session: str) -> Caller:
        with suppress(BadSignature):
            if caller := self._named_in(session):
                _, signed_at = self._session_signer(caller.name).unsign(session, return_timestamp=True)
                # `max_age` would also refuse a new cookie from a worker whose clock is ahead of this one's.
                if time.time() < signed_at.timestamp() + SESSION_S:
                    return caller
        raise unauthenticated("the session has ended: sign in again")

    def csrf_token(self, session: str) -> str:
        return _sign(self._secrets[self.by_session(session).name], b"csrf", session.encode())

    def sign_query(self, caller: Caller, query: bytes) -> str:
        """`NAME.EXPIRY.NONCE.HMAC`, sent in place of the token. Workers of other versions read it: keep the format."""
        claim = f"{quote(caller.name, safe='')}.{int(time.time()) + _FORWARD_S}.{secrets.token_hex(8)}"
        return f"{claim}.{self._query_hmac(caller, claim, query)}"

    def by_signed_query(self, signature: str, query: bytes) -> Caller:
        claim, _, offered = signature.rpartition(".")
        with suppress(Problem):
            caller = self._named_in(signature)
            authentic = caller and same(offered, self._query_hmac(caller, claim, query))
            if caller and authentic and time.time() < int(claim.split(".")[-2]):
                return caller
        raise unauthenticated("this route is for workers that share this one's tokens")

    def sign_answer(self, caller: Caller, query_signature: str, status: int, answer: bytes) -> str:
        """Proves to the forwarding worker that the answer to its query came from a worker with the same token."""
        return _sign(self._worker_key(caller.name), b"answer", query_signature.encode(), b"%d" % status, answer)

    def _named_in(self, signed: str) -> Caller | None:
        """Whose key must verify a session or a query's signature. Each is a name and three more dotted parts."""
        return self._callers.get(unquote(signed.rsplit(".", 3)[0]))

    def _session_signer(self, name: str) -> TimestampSigner:
        return TimestampSigner(self._secrets[name], "session", key_derivation="hmac", digest_method=hashlib.sha256)

    def _query_hmac(self, caller: Caller, claim: str, query: bytes) -> str:
        return _sign(self._worker_key(caller.name), b"forward " + query, claim.encode())

    def _worker_key(self, name: str) -> str:
        try:
            return kept_secret(machine_key_path()) if self.generated else self._secrets[name]
        except StateError as error:
            raise Problem(502, "untrusted_worker", f"workers without tokens need a shared key: {error}") from None


def same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(_digest(offered), _digest(expected))


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _sign(key: str, *parts: bytes) -> str:
    return hmac.new(key.encode(), b"".join(hashlib.sha256(part).digest() for part in parts), "sha256").hexdigest()
