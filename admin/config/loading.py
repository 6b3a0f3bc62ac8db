"""Reading and validating the configuration file."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import ConfigError
from .mistakes import describe
from .sections import Config

_MAX_FILE_BYTES = 4 * 1024 * 1024


def load_config(path: Path | str | None) -> Config:
    """Raises `ConfigError`, naming every mistake by its key. With no path, the defaults."""
    if path is None:
        return Config()
    path = Path(path)
    tables = _read_tables(path)
    try:
        return Config.model_validate(tables, context={"folder": path.absolute().parent})
    except ValidationError as error:
        raise ConfigError("\n".join(f"{path}: {mistake}" for mistake in describe(error, Config))) from None


def _read_tables(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise ConfigError(f"{path}: is larger than {_MAX_FILE_BYTES} bytes, so it is no configuration file")
        return tomllib.loads(content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not UTF-8: save the file as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{path}: nests too deeply") from None
    except ValueError as error:
        raise ConfigError(f"{path}: is not valid TOML: {error}") from None
