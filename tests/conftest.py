import gc
from pathlib import Path

import pytest

pytest_plugins = [
    f"tests.support.{path.stem}"
    for path in sorted((Path(__file__).parent / "support").glob("*.py"))
    if path.stem in ("postgres", "kafka", "workers")
]
# These mostly wait out real time-outs. Started last, they would leave the cores idle for minutes.
FIRST = ("tests/connectors/senders/test_end_to_end.py", "tests/streams/kafka/", "tests/faults/")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(FIRST))
    for item in items:
        for fixture, marker in (("brokers", "broker"), ("postgres_server", "postgres")):
            if fixture in item.fixturenames:
                item.add_marker(marker)


def pytest_collection_finish():
    gc.collect()
    gc.freeze()


def pytest_runtest_setup():
    """A runtime in an earlier test has tuned the collector for batches, which slows tests that drop many tasks."""
    gc.set_threshold(2000, 10, 10)


def pytest_addoption(parser):
    parser.addoption("--rewrite-traces", action="store_true", help="regenerate the outcomes in tests/scenarios")
