"""The how-tos, and the manual's restore, followed as they are written."""

import ast
import re
import shutil

import pytest

import holdback
from holdback import events, outcomes
from tests.support.deploy import ROOT
from tests.support.local import eventually, free_port
from tests.support.pages import Reader, blocks, shows, transcript
from tests.support.targets import Database

EXAMPLES = ("integration", "dashboard", "notifications")
PUBLIC = {"holdback": holdback.__all__, "holdback.events": events.__all__, "holdback.outcomes": outcomes.__all__}


def holdback_imports(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            found = ((getattr(node, "module", alias.name), alias.name) for alias in node.names)
            yield from (pair for pair in found if pair[0].startswith("holdback"))


def see(terminal, shown):
    printed = []

    def seen():
        printed[:] = [terminal()]
        return shows(f"…{shown}", printed[0])

    eventually(seen, 120, [shown, printed])


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_page_shows_the_files_that_run(example):
    page, folder = f"how-to/{example}.md", ROOT / "examples" / example
    for language, pattern in (("python", "*.py"), ("toml", "*.toml")):
        assert sorted(blocks(page, language)) == sorted(file.read_text() for file in folder.glob(pattern))


def test_the_manual_and_the_examples_import_only_public_names():
    pages = [page.relative_to(ROOT / "docs") for page in (ROOT / "docs").rglob("*.md")]
    sources = [(page, code) for page in [*pages, "../README.md"] for code in blocks(page, "python")]
    sources += [(file, file.read_text()) for file in (ROOT / "examples").rglob("*.py")]
    imports = [(where, module, name) for where, code in sources for module, name in holdback_imports(code)]
    assert imports
    assert [one for one in imports if one[1] not in PUBLIC or one[2] not in (one[1], *PUBLIC[one[1]])] == []


@pytest.mark.parametrize("name", ["produce.py", "consume.py"])
def test_the_integration_needs_only_a_kafka_client(name):
    assert list(holdback_imports((ROOT / "examples/integration" / name).read_text())) == []


def test_an_integration_and_its_dashboard(tmp_path, brokers, prefix):
    integration, dashboard, port = "how-to/integration.md", "how-to/dashboard.md", free_port()
    local = {
        'kafka("127.0.0.1:9092"': f'kafka("127.0.0.1:9092", prefix="{prefix}"',
        '"holdback.record': f'"{prefix}.record',
        "search-index": f"{prefix}.search-index",
        "127.0.0.1:9092": brokers,
        "127.0.0.1:8470": f"127.0.0.1:{port}",
    }
    _, serve, consume = blocks(integration, "sh")[0].splitlines()
    create, delete_one, delete_all, list_holds, release = transcript(integration)
    before, after = blocks(integration, "text")
    (watch,), (states,), (poll,) = blocks(dashboard, "sh"), blocks(dashboard, "text"), transcript(dashboard)

    with Reader(tmp_path, ["integration", "dashboard"], local) as reader:
        worker = reader.start(f"{serve} --prefix {prefix} --port {port}")
        eventually(lambda: "Processing on" in worker(), 180)
        consumer, watcher = reader.start(consume), reader.start(watch)
        reader.type(*create)
        reader.type(*delete_one)
        see(consumer, before)
        reader.type(*delete_all)
        reader.type(*list_holds)
        reader.type(*poll)
        see(watcher, states.splitlines()[0])
        assert consumer().count("soft-delete") == 1
        reader.type(*release)
        see(consumer, after)
        see(watcher, states)
        assert re.findall(r"^\S+", consumer(), re.MULTILINE) == ["upsert"] * 8 + ["soft-delete"] * 8


def test_notifications(tmp_path):
    page, port = "how-to/notifications.md", free_port()
    export, serve = blocks(page, "sh")[0].splitlines()
    assert export.startswith("export HOLDBACK_TOKEN=")
    local = {"127.0.0.1:8470": f"127.0.0.1:{port}"}
    with Reader(tmp_path, ["notifications"], local, HOLDBACK_TOKEN="a-token-for-the-tests") as reader:
        worker = reader.start(f"{serve.removesuffix('&')} --port {port}")
        eventually(lambda: "Processing on" in worker(), 180)
        for step in transcript(page):
            reader.type(*step)


def test_many_customers(tmp_path):
    page = "how-to/many-customers.md"
    assert blocks(page, "toml") == [(ROOT / "examples/many-customers/holdback.toml").read_text()]
    with Reader(tmp_path, ["many-customers"], {}) as reader:
        worker = reader.start(f"{blocks(page, 'sh')[0].strip()} --port 0")
        eventually(lambda: "Processing on" in worker(), 180)
        for step in transcript(page):
            reader.type(*step)


def test_a_move_to_kafka(tmp_path, brokers, prefix):
    page = "how-to/move-to-kafka.md"
    local = {"--brokers 127.0.0.1:9092": f"--brokers {brokers} --prefix {prefix}"}
    *before, show, verify = [(command, shown.replace("127.0.0.1:9092", brokers)) for command, shown in transcript(page)]
    with Reader(tmp_path, ["cron-sync"], local, HOLDBACK_CONFIG="holdback.toml") as reader:
        for step in before:
            reader.type(*step)
        worker = reader.start(f"{blocks(page, 'sh')[1].strip()} --port 0")
        eventually(lambda: "Processing on" in worker(), 180)
        reader.type(*show)
        reader.type(*verify)
    assert len(Database(f"sqlite:///{tmp_path}/directory.db").live()) == 20


def test_the_manuals_restore(tmp_path):
    table = Database(f"sqlite:///{tmp_path}/directory.db")
    with Reader(tmp_path, ["cron-sync"], {}, HOLDBACK_CONFIG="holdback.toml") as reader:
        reader.type("holdback sync staff && holdback backup state.backup", "")
        reader.type("sed -i 's/,Employee 1,/,Renamed,/; $a 0021,Newcomer,Sales' staff.csv && holdback sync staff", "")
        synced = table.run("SELECT id, name, team, deleted_at FROM staff ORDER BY id")
        shutil.rmtree(tmp_path / "holdback-data")
        for step in transcript("operations.md"):
            reader.type(*step)
    assert table.run("SELECT id, name, team, deleted_at FROM staff ORDER BY id") == synced
    assert (synced[0][1], len(synced)) == ("Renamed", 21)


def test_the_acl_script_prints_what_its_page_shows(tmp_path):
    (step,) = transcript("acls.md")
    with Reader(tmp_path, [], {"deploy/": f"{ROOT}/deploy/"}) as reader:
        reader.type(*step)


def test_other_output_is_not_taken_for_what_is_shown():
    assert shows("a: 1 unread\n…\nb", "a:  1 unread\nx y\nb\n")
    assert not shows("a: 1 unread\n…", "a: 0 unread\nx")
    assert not shows("a", "a\nTraceback")
