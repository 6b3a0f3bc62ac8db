from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from holdback.connectors import registry
from holdback.connectors.debezium.config import DebeziumConfig
from holdback.connectors.debezium.errors import GateError

TOPICS = {"from": "raw.shop", "to": "shop"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"from": "shop"}, "from and to are both shop"),
        ({"from": "raw.*"}, "the name of one Kafka topic"),
        ({"schema_registry": "gate:hunter2@registry"}, "begins with http"),
        ({"schema_registry_options": {"a": "hunter2"}}, "needs schema_registry"),
        ({"flatten": True}, "flatten"),
        ({"unavailable_value_placeholder": ""}, "unavailable.value.placeholder"),
        ({"unavailable_value_placeholder": "hex:f"}, "pairs of hex digits"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_shown(table, message):
    with pytest.raises(ValidationError, match=message) as raised:
        DebeziumConfig.model_validate(TOPICS | table)
    assert "hunter2" not in str(raised.value)


def test_a_gate_needs_kafka():
    with pytest.raises(GateError, match="with --brokers"):
        registry.gate("shop", DebeziumConfig.model_validate(TOPICS))[0].open(SimpleNamespace(bus=object()))
