"""Unknown fields, from a producer to a real worker's metrics, API and panel."""

import json

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import bearer, notification, token, tokens_toml
from tests.support.local import eventually
from tests.support.workers import serving


def test_they_are_counted_by_producer_and_shown_to_those_who_may_see_it(tmp_path):
    events = [
        *[{"type": "change", "rule": "shop-1", "id": "a", "date": {"n": 1}}] * 3,
        {"type": "deletion", "rule": "other", "id": 7, "<b>": True},
        notification("acme", "r", [{"id": "ann", "email": "ann@example.com"}]),
        {"type": "change", "rule": "shop-1", "id": "b", "data": {"date": 1}},
    ]
    expected = {
        ("records", "shop-1", "change", "date"): 3,
        ("records", "other", "deletion", "<b>"): 1,
        ("notices", "acme", "notification", "recipients.email"): 1,
    }
    with serving(tmp_path) as start:
        worker = start(config=tokens_toml(), token=token("ana"))
        with httpx.Client(base_url=worker.url, headers=bearer("ana"), trust_env=False, timeout=60) as http:

            def listed(caller):
                fields = http.get("/v1/unknown-fields", headers=bearer(caller)).json()["fields"]
                return {(one["side"], one["producer"], one["type"], one["field"]): one["events"] for one in fields}

            def scraped():
                families = text_string_to_metric_families(http.get("/metrics").text)
                samples = (one for family in families for one in family.samples if "unknown_fields" in one.name)
                names = "side", "producer", "type", "field"
                return {tuple(map(one.labels.get, names)): one.value for one in samples}

            assert http.post("/v1/events", content=json.dumps(events)).json() == {"accepted": 6}
            eventually(lambda: scraped() == expected)
            assert listed("ana") == expected
            assert {series[1] for series in listed("shop")} == {"shop-1", "acme"}
            assert {series[1] for series in listed("wall")} == {"shop-1", "other"}
            page = http.get("/unknown-fields").text
            assert "recipients.email" in page and "&lt;b&gt;" in page
