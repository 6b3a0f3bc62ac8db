import pytest
from pydantic import TypeAdapter, ValidationError

from holdback.connectors.alerts.config import AlertConfig
from holdback.connectors.senders.config import SenderConfig
from holdback.schemas.fields import explain
from tests.support.providers import SECRET, certificate

HOOK = {"kind": "webhook", "url": "http://127.0.0.1/hook", "secret": SECRET}
MAIL = {"kind": "smtp", "host": "127.0.0.1", "from": "shop@example.com"}
SLACK = {"kind": "slack", "token": "xoxb-1", "api_url": "http://127.0.0.1/api"}


@pytest.mark.parametrize(
    ("section", "keys", "mistake"),
    [
        (SenderConfig, HOOK | {"url": "ftp://127.0.0.1/hunter2"}, "url: must be a URL"),
        (SenderConfig, HOOK | {"url": "http://127.0.0.1:hunter2/"}, "url: must be a URL"),
        (SenderConfig, HOOK | {"url": "http://127.0.0.999/hunter2"}, "url: must be a URL"),
        (SenderConfig, HOOK | {"url": "${HOLDBACK_UNSET}"}, "url: the environment variable HOLDBACK_UNSET is not set"),
        (SenderConfig, HOOK | {"secret": "hunter2!"}, "secret: must be whsec_"),
        (SenderConfig, HOOK | {"secret": "whsec_"}, "secret: must be whsec_"),
        (SenderConfig, HOOK | {"timeout": "60s"}, "timeout: must be at most 50s"),
        (SenderConfig, HOOK | {"timeout": 0}, "timeout: must be more than 0s"),
        (SenderConfig, HOOK | {"concurrency": 0}, "concurrency: must be greater than or equal to 1"),
        (SenderConfig, SLACK | {"token": "hunter2\nx: y"}, "token: must be a token"),
        (SenderConfig, MAIL | {"host": "127.0.0.1:25"}, "host: must be a host name"),
        (SenderConfig, MAIL | {"from": "shop"}, "from: must be one e-mail address"),
        (SenderConfig, MAIL | {"password": "hunter2"}, "username and password go together"),
        (SenderConfig, MAIL | {"username": "a", "password": "hunter2", "security": "none"}, "never sent unencrypted"),
        (SenderConfig, MAIL | {"ca_file": "missing.pem"}, "ca_file: cannot read certificates"),
        (AlertConfig, SLACK, "channel: is required"),
        (AlertConfig, MAIL | {"to": "a@example.com, b@example.com"}, "to.0: must be one e-mail address"),
        (AlertConfig, HOOK | {"remind_every": "1ms"}, "remind_every: must be at least 1s"),
        (AlertConfig, HOOK | {"rule": "a"}, "rule: is not a known field"),
    ],
)
def test_a_mistake_is_explained_by_its_key_with_no_secret(section, keys, mistake):
    with pytest.raises(ValidationError) as raised:
        TypeAdapter(section).validate_python(keys)
    assert mistake in explain(raised.value)
    assert "hunter2" not in explain(raised.value)


def test_secrets_come_from_the_environment_and_paths_from_the_files_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("MAIL_PASSWORD", "hunter2")
    path, _ = certificate(tmp_path)
    keys = MAIL | {"username": "shop", "password": "${MAIL_PASSWORD}", "ca_file": path.name}
    config = TypeAdapter(SenderConfig).validate_python(keys, context={"folder": tmp_path})
    assert (config.password.get_secret_value(), config.ca_file, config.effective_port) == ("hunter2", path, 587)
    assert "hunter2" not in repr(config)
