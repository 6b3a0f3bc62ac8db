"""A connection to a worker, for the Python client and the command line."""

import httpx


def worker_client(url: str, token: str | None, timeout_s: float) -> httpx.Client:
    """Its `base_url` holds no secret. Raises `ValueError` for the URL, and `PermissionError` for the token."""
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise PermissionError("the token holds characters that no token has: it must be printable ASCII")
    try:
        base = httpx.URL(url)
    except httpx.InvalidURL:
        base = httpx.URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise ValueError("a worker's URL must begin with http:// or https://, and must look like http://HOST:PORT")
    return httpx.Client(
        base_url=base.copy_with(userinfo=b"", query=None),
        headers={"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {}),
        timeout=httpx.Timeout(timeout_s, connect=5),
        # An idle connection is dropped before the worker would drop it, which could fail a request in flight.
        limits=httpx.Limits(keepalive_expiry=2),
        # A proxy that the environment names for the internet cannot reach this machine's own ports.
        trust_env=base.host not in ("localhost", "127.0.0.1", "::1"),
    )
