import re

from holdback.schemas.topics import Side
from holdback.streams.runtime import TaskStatus


def test_the_probes_need_no_token_and_fail_when_they_should(worker, call, monkeypatch):
    def probes():
        return [call(path, role=None).status_code for path in ("/readyz", "/healthz")]

    assert probes() == [200, 200]
    monkeypatch.setattr(type(worker.runtime), "ready", False)
    assert probes() == [503, 200]
    monkeypatch.setattr(worker.runtime, "statuses", lambda: [TaskStatus(Side.RECORDS, 1, "running", 5, True)])
    assert probes() == [503, 503]
    assert call("/healthz").json() == {"reason": "stalled", "message": "these tasks make no progress: records-1"}


def test_metrics_need_a_token_that_may_see_counts(call):
    assert [call("/metrics", role=role).status_code for role in (None, "producer", "viewer")] == [401, 403, 200]
    assert "holdback_ready 1.0" in call("/metrics").text


def test_the_openapi_document_is_whole_and_no_page_loads_outside_assets(call):
    answer = call("/openapi.json", role=None)
    document = answer.json()
    assert {"/v1/events", "/v1/topics/{topic}/read", "/readyz"} <= document["paths"].keys()
    named = {f"#/components/schemas/{name}" for name in document["components"]["schemas"]}
    assert set(re.findall(r'"\$ref":"([^"]+)"', answer.text)) <= named
    assert [call(path).status_code for path in ("/docs", "/redoc")] == [404, 404]
