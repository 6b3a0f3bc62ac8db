"""The secrets that a worker makes for itself when no tokens are configured."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path
from typing import Final

from ....tables.errors import StateError

TOKEN_FILE: Final = "token"


def read_local_token(data: Path) -> str | None:
    """The token that a server made in this data folder, if there is one that this user can read."""
    try:
        return (data / TOKEN_FILE).read_text().strip() or None
    except (OSError, UnicodeDecodeError):
        return None


def machine_key_path() -> Path:
    """Outside the data folders, so that all of one user's workers on a machine find the same key."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state) / "holdback" / "workers.key"


def kept_secret(path: Path) -> str:
    """The secret in a file that only its owner can read, made first if there is none."""
    try:
        if not path.exists():
            _create(path)
        if path.stat().st_mode & 0o077:
            path.chmod(0o600)
        secret = path.read_text(errors="replace").strip()
    except OSError as error:
        raise StateError(f"cannot use {path} ({error.strerror}): check its folder, or configure [tokens]") from error
    if len(secret) < 16 or not (secret.isascii() and secret.isprintable()):
        raise StateError(f"{path} holds no usable secret: delete it, and a new one will be made")
    return secret


def _create(path: Path) -> None:
    """The finished file is hard-linked into place, so that two workers starting at once agree on one secret."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=f".{path.name}-") as draft:
        draft.write(secrets.token_hex(24) + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(draft.name, path)
