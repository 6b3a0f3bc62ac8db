import re
import shlex
import signal
import socket
from pathlib import Path

from click.testing import CliRunner

from holdback.admin.cli.main import main
from tests.support.demo import demo
from tests.support.local import eventually

HOW_TO = Path(__file__).parents[3] / "docs/how-to/settle-a-hold.md"


def test_it_tells_its_story_and_exits_though_its_port_is_taken_and_a_proxy_is_set(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with demo(tmp_path, "--exit", "--port", port, HTTP_PROXY=f"http://127.0.0.1:{port}") as run:
            assert run.process.wait(200) == 0
    told = [
        "The export lists 2,000 products. The storefront has 2,000 on sale.",
        "The storefront has 1,940 on sale, and 60 soft-deleted.",
        "The 1,200 that are missing are only marked.",
        "1,200 of 1,940 records were about to be withdrawn",
        "So hold 1 opens. The storefront has 1,940 on sale",
        "the id is at least SKU-1801 in 1,200 of 1,200, and in 0 of the other 740.",
        "25 new prices reach the storefront, 40 missing products come back, and 1,160 stay held.",
        "nobody saw it, and the webhook got nothing.",
        "the webhook gets a recall of order-2/customer-7/webhook.",
    ]
    assert re.search(".*".join(map(re.escape, told)) + "$", run.said)
    assert not re.search("WARNING|ERROR|Traceback|token", run.said)
    assert list(run.temporary.iterdir()) == []


def test_closing_the_terminal_in_the_middle_of_the_story_ends_it_cleanly(tmp_path):
    with demo(tmp_path) as run:
        run.wait_for("2. The export")
        run.process.send_signal(signal.SIGHUP)
        assert run.process.wait(60) == 0
    assert not re.search("Traceback|Error", run.said)
    assert list(run.temporary.iterdir()) == []


def test_the_how_to_settles_its_hold_and_it_reports_the_target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = [shlex.split(line)[1:] for line in re.findall("^holdback .*", HOW_TO.read_text(), re.MULTILINE)]
    with demo(tmp_path) as run:
        run.wait_for_panel()
        data = re.search(r"holdback hold show catalogue --data (\S+)", run.said)[1]
        outputs = {}
        for command in commands:
            result = CliRunner().invoke(main, [*command, "--data", data], env={"HOLDBACK_CONFIG": None})
            assert result.exit_code == 0, (command, result.output)
            outputs[command[1]] = result.output
            if "1158" in command:
                run.wait_for("The storefront has 781 on sale, and 1,219 soft-deleted.")
                assert run.target() == (781, 1219)
        eventually(lambda: run.target() == (1939, 61))
        assert "1,160" in outputs["list"] and "walnut" in outputs["records"]
        assert "The range is discontinued" in outputs["--rule"]
        assert len((tmp_path / "held.csv").read_text().splitlines()) == 1 + 1160

        run.process.send_signal(signal.SIGINT)
        assert run.process.wait(60) == 0
    assert "local discarded the hold" in run.said and "Traceback" not in run.said
    assert list(run.temporary.iterdir()) == []
