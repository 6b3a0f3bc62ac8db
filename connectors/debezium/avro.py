"""Avro in the Schema Registry's framing: a zero byte, the schema's id in four bytes, and the datum."""

import io
import json
from typing import Any

from ...schemas.rejections import InputError
from .config import Format
from .errors import GateError, RegistryUnavailable

try:
    import fastavro
    from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
    from confluent_kafka.schema_registry.error import SchemaRegistryError
except ImportError as error:
    raise GateError("schema_registry needs the avro extra: pip install 'holdback[avro]'") from error

_FRAME_BYTES = 5
_NO_SUCH_SCHEMA = 40403
_MAX_SCHEMAS = 1000


def _without_logical_types(node: dict[str, Any]) -> dict[str, Any]:
    """Values stay as they were written: PostgreSQL's `infinity` is a valid timestamp, but no `datetime`."""
    node.pop("logicalType", None)
    return node


class Avro:
    def __init__(self, settings: Format) -> None:
        assert settings.schema_registry
        options = {name: value.get_secret_value() for name, value in settings.schema_registry_options.items()}
        try:
            # The caller retries, because it can be stopped between attempts.
            self._registry = SchemaRegistryClient(
                {"url": settings.schema_registry.get_secret_value(), "timeout": 3, "max.retries": 0, **options}
            )
        except (ValueError, TypeError, OSError) as error:
            raise GateError(f"schema_registry_options: {error}") from None
        self._schemas: dict[bytes, Any] = {}

    def read(self, framed: bytes) -> Any:
        schema = self._schema(framed)
        stream = io.BytesIO(framed)
        stream.seek(_FRAME_BYTES)
        try:
            datum = fastavro.schemaless_reader(stream, schema, None)
        except Exception as error:  # fastavro raises many types, depending on which bytes are wrong
            raise InputError("invalid", f"does not fit its Avro schema ({type(error).__name__})") from None
        if stream.tell() != len(framed):
            raise InputError("invalid", "is longer than its Avro schema allows")
        return datum

    def write(self, datum: Any, like: bytes) -> bytes:
        """Encode `datum` with the schema whose id begins `like`."""
        stream = io.BytesIO()
        stream.write(like[:_FRAME_BYTES])
        schema = self._schema(like)
        try:
            fastavro.schemaless_writer(stream, schema, datum)
        except Exception as error:  # fastavro raises many types, depending on which value is wrong
            raise InputError("invalid", f"a value does not fit its Avro schema ({type(error).__name__})") from None
        return stream.getvalue()

    def _schema(self, framed: bytes) -> Any:
        frame = framed[:_FRAME_BYTES]
        if frame not in self._schemas:
            if len(frame) < _FRAME_BYTES:
                raise InputError("invalid", "is too short for Avro")
            if len(self._schemas) >= _MAX_SCHEMAS:
                self._schemas.clear()
            self._schemas[frame] = self._fetch(int.from_bytes(frame))
        return self._schemas[frame]

    def _fetch(self, schema_id: int) -> Any:
        try:
            if schema_id >= 2**31:  # the registry would answer with another error than _NO_SUCH_SCHEMA
                raise InputError("invalid", f"names the schema {schema_id}, which no registry can have")
            return self._parse(self._registry.get_schema(schema_id), {})
        except InputError:
            raise
        except SchemaRegistryError as error:
            # Only this error rejects the record. Otherwise a wrong URL or password would reject the whole topic.
            if error.error_code == _NO_SUCH_SCHEMA:
                raise InputError("invalid", f"names the schema {schema_id}, which the registry lacks") from None
            raise RegistryUnavailable(f"the Schema Registry answered HTTP {error.http_status_code}") from None
        except Exception as error:  # the type depends on the HTTP library that the client's version uses
            self._registry.clear_caches()  # type: ignore[no-untyped-call, unused-ignore]
            raise RegistryUnavailable(f"the Schema Registry gave no usable answer ({type(error).__name__})") from None

    def _parse(self, schema: Schema, named: dict[str, Any]) -> Any:
        if schema.schema_type not in (None, "AVRO"):
            raise InputError("invalid", f"has a {schema.schema_type} schema, and only Avro is read from the registry")
        if schema.schema_str is None:
            raise ValueError("the answer holds no schema")
        for reference in schema.references or ():
            if reference.name not in named and reference.subject and reference.version:
                self._parse(self._registry.get_version(reference.subject, reference.version).schema, named)
        try:
            return fastavro.parse_schema(json.loads(schema.schema_str, object_hook=_without_logical_types), named)
        except (fastavro.schema.SchemaParseException, fastavro.schema.UnknownType) as error:
            raise InputError("invalid", f"has an Avro schema that cannot be read: {error}") from None
