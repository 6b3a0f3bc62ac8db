"""On a broker of these tests' own, which asks for SASL and a client certificate, compacts eagerly and gets killed."""

import asyncio
import base64
import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import time
from contextlib import closing
from urllib.parse import parse_qs

import pytest
from aiokafka.errors import KafkaConnectionError
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from holdback.admin.config import KafkaConfig
from holdback.client.client import Client
from holdback.streams.kafka import msk
from holdback.streams.kafka.cluster import Cluster, Refused
from holdback.streams.kafka.security import check_certificate, credentials
from tests.support.events import awaited, change
from tests.support.kafka import own_kafka
from tests.support.ledger_load import NOTHING_AMISS, Load
from tests.support.local import eventually, unavailable
from tests.support.providers import HttpServer, Reply
from tests.support.runtimes import running

pytestmark = pytest.mark.broker

LOGIN_MODULE = "org.apache.kafka.common.security.{}LoginModule required {};"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """One self-signed certificate serves as authority, broker and client."""
    if not shutil.which("openssl"):
        unavailable("openssl is not installed")
    folder = tmp_path_factory.mktemp("keys")
    for command in (
        "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1",
        "pkcs8 -topk8 -in key -out locked -passout pass:key-secret",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    (folder / "both").write_text((folder / "key").read_text() + (folder / "cert").read_text())
    return folder


@pytest.fixture(scope="module")
def kafka(tmp_path_factory, keys):
    properties = {
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.client.oauthbearer.sasl.jaas.config": LOGIN_MODULE.format(
            "oauthbearer.OAuthBearer", 'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka"'
        ),
        "listener.name.client.plain.sasl.jaas.config": LOGIN_MODULE.format("plain.Plain", 'user_app="sasl-secret"'),
        "listener.name.client.scram-sha-512.sasl.jaas.config": LOGIN_MODULE.format("scram.Scram", ""),
        "listener.name.client.ssl.client.auth": "required",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "both",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "cert",
        "log.cleaner.backoff.ms": 100,
    }
    with own_kafka(tmp_path_factory.mktemp("kafka"), protocol="SASL_SSL", properties=properties) as kafka:
        admin = Cluster(kafka.internal_brokers, "test", {}).admin
        user = UserScramCredentialUpsertion(
            "app", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), b"sasl-secret"
        )
        admin.alter_user_scram_credentials([user])["app"].result()
        yield kafka


@pytest.fixture
def login(keys):
    return {
        "security.protocol": "sasl_ssl",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "app",
        "sasl.password": "sasl-secret",
        "ssl.ca.location": str(keys / "cert"),
        "ssl.certificate.location": str(keys / "cert"),
        "ssl.key.location": str(keys / "locked"),
        "ssl.key.password": "key-secret",
    }


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_worker_logs_in_with_files_or_with_text(kafka, login, keys, tmp_path, prefix, mechanism):
    login["sasl.mechanism"] = mechanism
    if mechanism != "PLAIN":
        for part in ("ca", "certificate", "key"):
            login[f"ssl.{part}.pem"] = (keys / login.pop(f"ssl.{part}.location")).read_text()
    with running(tmp_path, kafka.brokers, prefix) as start:
        client = Client(start(partitions=1, options=login).runtime.bus)
        client.send(change("rule", 1))
        assert awaited(client, "record-outcomes", "rule")[0]["type"] == "created"


@pytest.mark.parametrize("mistake", [{"sasl.password": "wrong-secret"}, {"ssl.ca.location": "probe"}])
def test_a_refused_login_stops_the_worker_and_shows_no_secret(kafka, login, tmp_path, prefix, caplog, mistake):
    with running(tmp_path, kafka.brokers, prefix) as start:
        error = start(options=login | mistake, wait=False).refusal()
    assert isinstance(error, Refused)
    assert "check the SASL and TLS options" in str(error)
    assert "-secret" not in str(error) + caplog.text


@pytest.mark.parametrize(
    ("mistake", "says"),
    [
        ({"sasl.mechanism": "GSSAPI"}, "SCRAM-SHA-256"),
        ({"sasl.password": ""}, "sasl.password"),
        ({"ssl.ca.location": "missing.pem"}, "ssl.ca.location"),
        ({"ssl.key.password": "wrong-secret"}, "unlock the key"),
        ({"ssl.keystore.location": "client.p12"}, "as PEM"),
    ],
)
def test_options_that_faust_cannot_use_are_named(login, mistake, says):
    with pytest.raises(Refused, match=says) as raised:
        credentials(login | mistake)
    assert "-secret" not in str(raised.value)


def unsigned_token(scope, lasts_s):
    now = int(time.time())
    parts = {"alg": "none"}, {"sub": "app", "iat": now - 5, "exp": now + lasts_s, "scope": scope}
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


@pytest.fixture
def oauth(login):
    """The broker takes unsigned tokens that have its scope, which the endpoint gives only for the right secret."""

    def answer(request):
        as_json = {"Content-Type": "application/json"}
        if request.headers["authorization"] != f"Basic {base64.b64encode(b'app:oauth-secret').decode()}":
            return Reply(401, {"error": "invalid_client"}, as_json)
        form = parse_qs(request.body.decode())
        assert form["grant_type"] == ["client_credentials"]
        return Reply(200, {"access_token": unsigned_token(form["scope"], 600)}, as_json)

    with HttpServer(answer) as endpoint:
        keys = {name.replace(".", "_"): value for name, value in login.items() if name.startswith("ssl.")}
        oidc = {
            "token_endpoint_url": endpoint.url,
            "client_id": "app",
            "client_secret": "oauth-secret",
            "scope": "kafka",
        }
        keys |= {f"sasl_oauthbearer_{name}": value for name, value in oidc.items()}
        yield KafkaConfig(security_protocol="SASL_SSL", sasl_mechanism="OAUTHBEARER", **keys).options()


def test_a_worker_logs_in_with_oidc_client_credentials(kafka, oauth, tmp_path, prefix):
    with running(tmp_path, kafka.brokers, prefix) as start:
        client = Client(start(partitions=1, options=oauth).runtime.bus)
        client.send(change("rule", 1))
        assert awaited(client, "record-outcomes", "rule")[0]["type"] == "created"


def test_a_wrong_client_secret_stops_the_worker_and_is_not_shown(kafka, oauth, tmp_path, prefix, caplog):
    with running(tmp_path, kafka.brokers, prefix) as start:
        error = start(options=oauth | {"sasl.oauthbearer.client.secret": "wrong-secret"}, wait=False).refusal()
    assert isinstance(error, Refused)
    assert ("invalid_client" in str(error), "-secret" in str(error) + caplog.text) == (True, False)


@pytest.fixture
def iam(login, monkeypatch, tmp_path):
    """Made-up credentials, and no other place to look for any."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "aws-secret")
    msk._sign.cache_clear()
    keys = {name.replace(".", "_"): value for name, value in login.items() if name.startswith("ssl.")}
    config = KafkaConfig(
        security_protocol="SASL_SSL", sasl_mechanism="AWS_MSK_IAM", sasl_aws_region="eu-west-1", **keys
    )
    return config.options()


def test_a_worker_and_a_client_log_in_with_iam(kafka, iam, tmp_path, prefix, monkeypatch):
    def exchanged(region, sign=MSKAuthTokenProvider.generate_auth_token):
        """Only MSK can check the signer's token, so one that names the right key and region is swapped for a JWT."""
        token, expires_ms = sign(region)
        (signed_by,) = parse_qs(base64.urlsafe_b64decode(token + "==").decode())["X-Amz-Credential"]
        is_right = re.fullmatch(r"made-up/\d{8}/eu-west-1/kafka-cluster/aws4_request", signed_by)
        return unsigned_token("kafka" if is_right else "other", 900), expires_ms

    monkeypatch.setattr(MSKAuthTokenProvider, "generate_auth_token", exchanged)
    with (
        running(tmp_path, kafka.brokers, prefix) as start,
        Client.kafka(kafka.brokers, prefix=prefix, options=iam) as client,
    ):
        start(partitions=1, options=iam)
        client.send(change("rule", 1))
        assert awaited(client, "record-outcomes", "rule")[0]["type"] == "created"
    assert 800 < msk.iam_token("eu-west-1")[1] - time.time() <= 900


@pytest.mark.parametrize("has_credentials", [True, False])
def test_iam_that_fails_stops_the_worker_with_the_cause(kafka, iam, tmp_path, prefix, monkeypatch, has_credentials):
    if not has_credentials:
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with running(tmp_path, kafka.brokers, prefix) as start:
        error = start(options=iam, wait=False).refusal()
    assert isinstance(error, Refused)
    assert ("invalid_token" if has_credentials else "needs AWS credentials") in str(error)
    assert "-secret" not in str(error)


def test_a_missing_token_is_an_error_that_aiokafka_retries(iam, monkeypatch, caplog):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(KafkaConnectionError):
        asyncio.run(credentials(iam).oauth_cb.token())
    assert "needs AWS credentials" in caplog.text


def test_iam_names_its_extra_and_is_never_sent_in_the_clear(iam, monkeypatch):
    with pytest.raises(Refused, match="SASL_SSL"):
        Cluster("127.0.0.1:1", "test", iam | {"security.protocol": "SASL_PLAINTEXT"}).contact()
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(Refused, match=r"holdback\[msk\]"):
        Cluster("127.0.0.1:1", "test", iam).contact()


def test_a_certificate_that_only_python_refuses_is_named(kafka, login, tmp_path, prefix, monkeypatch):
    monkeypatch.setattr(ssl, "create_default_context", lambda **_: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    with running(tmp_path, kafka.brokers, prefix) as start:
        error = start(options=login, wait=False).refusal()
    assert re.search(r"Python does not accept the certificate.*self.signed", str(error))


def test_a_token_endpoint_whose_certificate_python_refuses_is_named(kafka, oauth):
    # Any server with a certificate that is not trusted will do, since no request is made to it.
    login = credentials(oauth | {"sasl.oauthbearer.token.endpoint.url": f"https://{kafka.brokers}"})
    with pytest.raises(Refused, match=r"certificate of the OIDC token endpoint.*self.signed"):
        check_certificate(kafka.brokers, login)


def test_a_compacted_changelog_that_ends_in_an_aborted_batch_restores(kafka, tmp_path, prefix):
    changelog = f"{prefix}.records-changelog"
    with (
        running(tmp_path, kafka.internal_brokers, prefix) as start,
        Client.kafka(kafka.internal_brokers, prefix=prefix) as client,
    ):
        first, cluster = start("a", partitions=1), client.bus.cluster
        eager = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0.01"}
        entries = [ConfigEntry(*entry, incremental_operation=AlterConfigOpType.SET) for entry in eager.items()]
        resource = ConfigResource("topic", changelog, incremental_configs=entries)
        cluster.admin.incremental_alter_configs([resource])[resource].result()
        load = Load(client, partitions=1, ids=50)

        def compacted():
            load.send(100)
            with closing(cluster.consumer("look", {})) as consumer:
                consumer.assign([TopicPartition(changelog, 0, 0)])
                keys = [message.key() for message in consumer.consume(3, 30)]
            # It began with the owner, the inputs' ids and a header.
            return len(keys) == 3 and b"#" not in keys

        eventually(compacted)
        assert load.faults() == NOTHING_AMISS
        first.stop()
        zombie = cluster.producer({"transactional.id": f"{prefix}-records-0"})
        zombie.init_transactions(30)
        zombie.begin_transaction()
        zombie.produce(changelog, b'{"format":99}', b"#", 0)
        assert zombie.flush(30) == 0
        start("b", partitions=1)
        load.send(500)
        assert load.faults() == NOTHING_AMISS


def test_an_outage_beyond_the_time_outs_needs_nobody(kafka, tmp_path, prefix, caplog, monkeypatch):
    monkeypatch.setattr("holdback.streams.kafka.runtime._LONGEST_PAUSE_S", 1)
    address = kafka.internal_brokers
    with running(tmp_path, address, prefix) as start, Client.kafka(address, prefix=prefix) as client:
        busy, idle = start("busy"), start("idle", prefix=f"{prefix}-idle", partitions=1)
        leaving = start("leaving", prefix=f"{prefix}-leaving", partitions=1)
        load = Load(client)
        load.send(20_000)
        kafka.kill()
        leaving.stop()
        eventually(lambda: not (busy.runtime.ready or idle.runtime.ready), what="the workers to give up their tasks")
        eventually(lambda: "cannot reach Kafka" in caplog.text)
        kafka.start()
        idle.wait_ready()
        load.send(500)
        assert load.faults() == NOTHING_AMISS
        assert busy.error is leaving.error is None
