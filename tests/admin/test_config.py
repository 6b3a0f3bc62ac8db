import re
from datetime import timedelta
from pathlib import Path

import pytest

from holdback.admin.config import Config, KafkaConfig, ServerConfig, load_config
from holdback.admin.errors import ConfigError
from holdback.admin.worker import wiring

WHOLE = """
[server]
data = "state"

[kafka]
brokers = "kafka.example:9093"
security_protocol = "SASL_SSL"
sasl_username = "holdback"
sasl_password = "${KAFKA_PASSWORD}"
ssl_ca_location = "holdback.toml"

[rules."Zoë's products"]
max_fraction = 1
max_count = "none"
window = "90m"
source = {kind = "file", path = "products.csv"}
target = {kind = "sql", url = "sqlite:///shop.db", table = "products"}

[rules.orders.debezium]
from = "raw.orders"
to = "orders"

[senders.chat]
kind = "slack"
token = "xoxb-1"

[outbox]
url = "sqlite:///app.db"

[alerts.oncall]
kind = "slack"
token = "xoxb-1"
channel = "#oncall"

[tokens.support]
token = "${KAFKA_PASSWORD}"
role = "support"
"""
SECRET = "hunter2-hunter2-hunter2"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", SECRET)

    def load(content):
        (tmp_path / "holdback.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(tmp_path / "holdback.toml")

    return load


def mistakes(load, content):
    with pytest.raises(ConfigError) as raised:
        load(content)
    return [line.partition("holdback.toml: ")[2] for line in str(raised.value).splitlines()]


def test_every_section_loads(load, tmp_path):
    config = load(WHOLE)
    assert config.server.data == tmp_path / "state"
    assert config.kafka.options() == {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "holdback",
        "sasl.password": SECRET,
        "ssl.ca.location": str(tmp_path / "holdback.toml"),
    }
    assert {name: patch.model_fields_set for name, patch in config.configured.items()} == {
        "Zoë's products": {"max_fraction", "max_count", "window"},
        "orders": {"allow_moves"},
    }
    patch = config.configured["Zoë's products"]
    assert (patch.max_fraction, patch.max_count, patch.window) == (1, None, timedelta(minutes=90))
    assert SECRET not in repr(config)
    assert load_config(None).kafka.options() == {}


def test_other_options_of_librdkafka_are_passed_on_however_toml_spells_them(load):
    kafka = load('[kafka.librdkafka]\nlinger.ms = 5\n"client.rack" = "A"\nsocket.keepalive.enable = true').kafka
    assert kafka.options() == {"linger.ms": "5", "client.rack": "A", "socket.keepalive.enable": "true"}


def test_the_file_overrides_what_a_gate_implies(load):
    assert not load(WHOLE + "[rules.orders]\nallow_moves = false").configured["orders"].allow_moves


def test_each_connector_has_one_home(load):
    config = load(WHOLE)
    assert list(wiring.senders(config)) == ["senders.chat"]
    assert list(wiring.outbox(config, "http://panel.example")) == ["alerts.oncall", "outbox"]
    assert list(wiring.alerts(config, 0, "http://panel.example")) == ["alerts.oncall"]
    assert [key for name, rule in config.rules.items() for key in wiring.of_rule(name, rule)] == [
        "rules.Zoë's products.source",
        "rules.Zoë's products.target",
        "rules.orders.debezium",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(load, encoding):
    assert load(WHOLE.replace("\n", "\r\n").encode(encoding)) == load(WHOLE)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[rule.a]", "rule: is not a known key; did you mean rules?"),
        ("[rules.a]\nmax_cont = 1", "rules.a.max_cont: is not a known key; did you mean max_count?"),
        ("[rules.source]\nMin-Count = 1", "rules.source.Min-Count: is not a known key; did you mean min_count?"),
        (
            "[outbox]\nurl = 'sqlite:///x'\nzzz = 1",
            "outbox.zzz: is not a known key; the keys here are url, table, interval, max_wait",
        ),
        ("[rules.'a.b']\nmin_count = '5'", 'rules."a.b".min_count: must be a whole number, without quotes'),
        ("[rules.a]\nmax_fraction = 10", "rules.a.max_fraction: must be less than or equal to 1"),
        ("[rules.a]\nmax_count = false", 'rules.a.max_count: must be a whole number, or "none" for no cap'),
        ("[rules.a]\nnatural_key = ['a', 1]", "rules.a.natural_key[1]: must be text that is not empty"),
        ("[rules.a]\ngrace = '1h'", "rules.a.grace: must be at least twice refresh, so 2d"),
        (
            "[rules.a]\ndelete_policy = 'ignor'",
            "rules.a.delete_policy: must be 'propagate' or 'ignore'; did you mean ignore?",
        ),
        ("[rules.'']", 'rules."": must be text that is not empty'),
        ("[[rules]]", "rules: must be a table"),
        ("rules.a = 1", "rules.a: must be a table"),
        ("[rules.a.source]\npath = 'x'", "rules.a.source.kind: is required"),
        ("[rules.a.source]\nkind = 'file'", "rules.a.source.path: is required"),
        ("[rules.a.target]\nkind = 'SQL'", "rules.a.target.kind: must be one of 'sql', 'webhook'; did you mean sql?"),
        (
            "[rules.a.source]\nkind = 'file'\npath = 'x'\nfoldcase = true",
            "rules.a.source.foldcase: is not a known key; did you mean fold_case?",
        ),
        (
            "[senders.slack]\nkind = 'slack'\ntoken = '${NOT_SET}'",
            "senders.slack.token: the environment variable NOT_SET is not set",
        ),
        ("[kafka]\nsasl_password = 'x'", "kafka.sasl_password: has no effect unless security_protocol includes SASL"),
        (
            "[kafka]\nsecurity_protocol = 'SASL_SSL'",
            "kafka.security_protocol: SASL_SSL needs sasl_username and sasl_password",
        ),
        (
            "[kafka.librdkafka]\nacks = 1",
            "kafka.librdkafka: acks cannot be set: Holdback relies on it so that nothing is lost or written twice",
        ),
        (
            "[kafka.librdkafka]\nsecurity.protocol = 'plaintext'",
            "kafka.librdkafka: security.protocol has a key of its own, kafka.security_protocol",
        ),
        (
            "[kafka]\nsecurity_protocol = 'SASL_SSL'\nsasl_oauthbearer_scope = 'a'",
            "kafka.sasl_oauthbearer_scope: has no effect with the sasl_mechanism PLAIN",
        ),
        ("[kafka]\nprefix = 'a b'", "kafka.prefix: must be 1 to 200 letters, digits, dots, dashes and underscores"),
        (
            "[server]\nadvertise_url = 'worker:1'",
            "server.advertise_url: must be a plain URL, such as http://worker-1:8470",
        ),
        ("[server]\nretention = 0", "server.retention: must be at least 1s"),
        ("[server]\nport = 1\nport = 2", "is not valid TOML: Cannot overwrite a value (at end of document)"),
        (b"\n# caf\xe9", "line 2 is not UTF-8: save the file as UTF-8"),
        pytest.param("a = " + "[" * 5000, "nests too deeply", id="deep"),
    ],
)
def test_a_mistake_is_explained_by_its_key(load, content, expected):
    assert mistakes(load, content) == [expected]


def test_all_mistakes_come_at_once_and_none_repeats_a_secret(load):
    found = mistakes(
        load, WHOLE.replace("sasl_password", "sasl_pasword").replace('token = "xoxb-1"', f'token = "{SECRET} x"')
    )
    assert [line.partition(":")[0] for line in found] == [
        "kafka.sasl_pasword",
        "senders.chat.token",
        "alerts.oncall.token",
    ]
    assert SECRET not in "".join(found)


def test_two_callers_cannot_share_a_token(load):
    [found] = mistakes(load, WHOLE + f'[tokens.other]\ntoken = "{SECRET}"\nrole = "viewer"')
    assert found == "tokens: support and other have the same token: give each its own"


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    for path, cause in [(tmp_path / "none.toml", "No such file"), (tmp_path, "Is a directory")]:
        with pytest.raises(ConfigError, match=f"{path}: cannot be read: {cause}"):
            load_config(path)


def test_the_manual_names_every_key_and_its_examples_load(load):
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    assert [key for model in (ServerConfig, KafkaConfig) for key in model.model_fields if f"`{key}`" not in page] == []
    assert [table for table in Config.model_fields if f"`[{table}" not in page] == []
    examples = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert examples
    for example in examples:
        load(re.sub(r"\$\{\w+\}", lambda variable: f"{SECRET}-{variable.start()}", example))
