"""librdkafka's SASL and TLS options, translated for the aiokafka consumer that Faust runs."""

import asyncio
import logging
import socket
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import faust
import httpx
from aiokafka.abc import AbstractTokenProvider  # type: ignore[import-untyped]
from aiokafka.errors import KafkaConnectionError  # type: ignore[import-untyped]
from faust.types.auth import CredentialsT

from ..bus import DeliveryError
from .cluster import REQUEST_S, Refused
from .msk import MECHANISM, iam_region, iam_token

logger = logging.getLogger(__name__)

_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", MECHANISM)
_HANDSHAKE_S = 3
_TOKEN_AGAIN_S = 1
_KEY_STORES = ("ssl.keystore.location", "ssl.engine.location")


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """A token for each of aiokafka's new connections. librdkafka fetches its own."""

    async def token(self) -> str:
        try:
            return await asyncio.to_thread(self.fetch)
        except DeliveryError as error:
            logger.warning("A connection to Kafka has no token: %s", error)
            # aiokafka tries again at once after this error. Any other would end its background tasks.
            await asyncio.sleep(_TOKEN_AGAIN_S)
            raise KafkaConnectionError(str(error)) from None

    def fetch(self) -> str:
        raise NotImplementedError


class _OidcTokens(_Tokens):
    """By the client credentials grant."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = {name.removeprefix("sasl.oauthbearer."): str(value) for name, value in options.items()}
        if missing := [
            name
            for name in ("token.endpoint.url", "client.id", "client.secret")
            if f"sasl.oauthbearer.{name}" not in options
        ]:
            raise Refused(f"OAUTHBEARER needs the Kafka option sasl.oauthbearer.{missing[0]}")
        self._login = str(options["sasl.oauthbearer.client.id"]), str(options["sasl.oauthbearer.client.secret"])

    def extensions(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in self._options.get("extensions", "").split(",") if pair)
        return {name.strip(): value.strip() for name, _, value in pairs}

    def fetch(self) -> str:
        options = self._options
        form = {"grant_type": "client_credentials"} | ({"scope": options["scope"]} if "scope" in options else {})
        trusted = ssl.create_default_context(
            cafile=options.get("https.ca.location"), cadata=options.get("https.ca.pem")
        )
        try:
            answer = httpx.post(
                options["token.endpoint.url"], data=form, auth=self._login, verify=trusted, timeout=REQUEST_S
            )
            if answer.is_success:
                return str(answer.json()["access_token"])
            cause = f"it answered {answer.status_code}"
        except httpx.ConnectError as error:
            # It names a certificate's fault, and never the URL.
            cause = str(error)
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                raise Refused(
                    f"Python does not accept the certificate of the OIDC token endpoint, or its authority's: {cause}"
                ) from None
        except (httpx.HTTPError, ValueError, KeyError, TypeError) as error:
            cause = type(error).__name__
        raise DeliveryError(f"the OIDC token endpoint gave no token: {cause}")


class _IamTokens(_Tokens):
    def __init__(self, region: str) -> None:
        self._region = region

    def fetch(self) -> str:
        return iam_token(self._region)[0]


def check_certificate(brokers: str, login: CredentialsT | None) -> None:
    """From 3.13, Python refuses certificates that librdkafka accepts, and aiokafka says only that it cannot connect."""
    if isinstance(tokens := getattr(login, "oauth_cb", None), _Tokens):
        tokens.fetch()
    context = getattr(login, "ssl_context", None) or getattr(login, "context", None)
    for address in brokers.split(",") if context else ():
        parts = urlsplit(f"//{address.strip().rpartition('://')[2]}")
        with suppress(OSError), socket.create_connection((parts.hostname, parts.port or 9092), _HANDSHAKE_S) as plain:
            try:
                context.wrap_socket(plain, server_hostname=parts.hostname).close()  # type: ignore[union-attr]
            except ssl.SSLCertVerificationError as error:
                raise Refused(
                    f"Python does not accept the certificate of Kafka at {address}, or its authority's "
                    f"({error.verify_message}): have it issued again"
                ) from None
            return


def credentials(options: Mapping[str, Any]) -> CredentialsT | None:
    protocol = str(options.get("security.protocol", "PLAINTEXT")).upper()
    context = _tls_context(options) if protocol.endswith("SSL") else None
    if not protocol.startswith("SASL"):
        return faust.SSLCredentials(context) if context else None
    mechanism = str(options.get("sasl.mechanism") or options.get("sasl.mechanisms"))
    if mechanism not in _MECHANISMS:
        raise Refused(f"with {protocol}, a worker needs the Kafka option sasl.mechanism: {', '.join(_MECHANISMS)}")
    if region := iam_region(options):
        return faust.OAuthCredentials(oauth_cb=_IamTokens(region), ssl_context=context)
    if mechanism == "OAUTHBEARER":
        return faust.OAuthCredentials(oauth_cb=_OidcTokens(options), ssl_context=context)
    if not (options.get("sasl.username") and options.get("sasl.password")):
        raise Refused(f"{mechanism} needs the Kafka options sasl.username and sasl.password")
    return faust.SASLCredentials(
        username=str(options["sasl.username"]),
        password=str(options["sasl.password"]),
        mechanism=mechanism,
        ssl_context=context,
    )


def _tls_context(options: Mapping[str, Any]) -> ssl.SSLContext:
    for name in _KEY_STORES:
        if name in options:
            raise Refused(f"a worker cannot use {name}: give ssl.certificate.location and ssl.key.location as PEM")
    location = options.get("ssl.ca.location")
    trusted = {"cadata": options.get("ssl.ca.pem")}
    if location not in (None, "probe"):
        trusted["capath" if Path(str(location)).is_dir() else "cafile"] = location
    try:
        context = ssl.create_default_context(**trusted)  # type: ignore[arg-type]
    except OSError as error:
        raise Refused(f"cannot load the Kafka option ssl.ca.{'location' if location else 'pem'}: {error}") from None
    verifies = str(options.get("enable.ssl.certificate.verification", True)).lower() not in ("false", "f", "0")
    context.check_hostname = verifies and options.get("ssl.endpoint.identification.algorithm") != "none"
    if not verifies:
        context.verify_mode = ssl.CERT_NONE
    try:
        _present_certificate(context, options)
    except OSError as error:
        raise Refused(
            f"cannot load the Kafka options ssl.certificate and ssl.key, or unlock the key: {error}"
        ) from None
    return context


def _present_certificate(context: ssl.SSLContext, options: Mapping[str, Any]) -> None:
    # Without a password, OpenSSL would ask for one at the terminal.
    password = str(options.get("ssl.key.password", ""))
    # Python loads a client's certificate only from files. The folder is this user's alone, and gone at once.
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for part in ("certificate", "key"):
            path = options.get(f"ssl.{part}.location")
            if text := options.get(f"ssl.{part}.pem"):
                path = Path(folder, part)
                path.write_text(text)
            paths.append(path)
        if paths[0]:
            context.load_cert_chain(paths[0], paths[1], password)
