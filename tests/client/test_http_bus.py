"""What is particular to HTTP. The rest is in tests/contract."""

from contextlib import closing

import pytest

from holdback.admin.web.access import read_local_token
from holdback.client.client import Client
from holdback.client.http_bus import HttpBus
from holdback.schemas.jsontext import dumps
from holdback.schemas.rejections import InputError
from holdback.schemas.topics import Topic
from holdback.streams.bus import DeliveryError
from tests.support.events import change
from tests.support.local import eventually, free_port
from tests.support.workers import in_process


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("http-bus")) as worker:
        yield worker


@pytest.fixture
def bus(worker):
    with closing(HttpBus(worker.url + "/", token=read_local_token(worker.config.server.data) + "\n")) as bus:
        yield bus


@pytest.mark.parametrize(("token", "message"), [(None, "none was given"), ("wrong", "not valid"), ("é\n!", "ASCII")])
def test_a_bad_token_is_not_worth_retrying(worker, token, message):
    with pytest.raises(PermissionError, match=message):
        HttpBus(worker.url, token=token).watermark_offsets(Topic.RECORDS)


def test_an_absent_worker_is_named_without_the_password_in_its_url():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(DeliveryError, match=f"cannot reach http://{address} .* is `holdback serve` running"):
        HttpBus(f"http://user:hunter2@{address}").watermark_offsets(Topic.RECORDS)


@pytest.mark.parametrize("url", ["127.0.0.1:8470", "", "ftp://127.0.0.1", "http://", "http://127.0.0.1:port"])
def test_what_is_no_url_is_refused(url):
    with pytest.raises(ValueError, match="must look like"):
        HttpBus(url)


def test_the_workers_refusals_keep_their_kind(bus):
    with pytest.raises(InputError, match="event 2: id: is required"):
        bus.append(Topic.RECORDS, [(b"r", dumps(change("r", 1))), (b"r", b'{"type":"change","rule":"r"}')])
    with pytest.raises(PermissionError, match="only Holdback itself"):
        bus.append(Topic.RECORD_OUTCOMES, [(b"r", b"{}")])


def test_bytes_that_are_not_text_arrive_intact(worker, bus):
    worker.runtime.bus.append(Topic.NOTICES, [(b"\xfe", b"\xff\x00")])
    with closing(bus.read(Topic.NOTICES)) as reader:
        assert [(message.key, message.value) for message in reader.poll(30)] == [(b"\xfe", b"\xff\x00")]


@pytest.mark.parametrize("how", ["read", "join"])
def test_an_answer_that_is_lost_loses_no_message(worker, bus, how, monkeypatch):
    call, key = bus.call, how.encode()

    def lose_messages(*arguments, **options):
        answer = call(*arguments, **options)
        if answer and answer.messages:
            raise DeliveryError("the connection broke")
        return answer

    worker.runtime.bus.append(Topic.RULE_OUTCOMES, [(key, b"precious")])
    with closing(getattr(bus, how)(Topic.RULE_OUTCOMES, group=how)) as reader:
        with monkeypatch.context() as patch, pytest.raises(DeliveryError):
            patch.setattr(bus, "call", lose_messages)
            reader.poll(30)
        assert eventually(lambda: [message.value for message in reader.poll(1) if message.key == key]) == [b"precious"]


def test_a_password_in_the_url_reaches_no_message():
    with Client.http(f"http://ann:hunter2@127.0.0.1:{free_port()}") as client, pytest.raises(DeliveryError) as raised:
        client.bus.watermark_offsets(Topic.RECORDS)
    assert "hunter2" not in str(raised.value)
