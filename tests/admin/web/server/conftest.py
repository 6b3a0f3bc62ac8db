import httpx
import pytest

from tests.support.workers import in_process

TOKENS = """
[tokens]
support = {token = "support-0123456789", role = "support"}
viewer = {token = "viewer-0123456789", role = "viewer"}
producer = {token = "producer-0123456789", role = "producer", rules = ["own-*"], tenants = ["own"]}
"""


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("http"), TOKENS) as worker:
        yield worker


@pytest.fixture(scope="module")
def call(worker):
    """A GET, or a POST if it has a body. `role` None sends no token."""
    with httpx.Client(base_url=worker.url, timeout=60, trust_env=False) as http:

        def call(path, content=None, *, role="support", headers=None, **body):
            headers = ({"Authorization": f"Bearer {role}-0123456789"} if role else {}) | (headers or {})
            method = "GET" if content is None and not body else "POST"
            return http.request(method, path, content=content, headers=headers, **body)

        yield call
