"""A backup is whole or absent, and so is what a load leaves."""

import gzip
import io
import random
import stat

import pytest
from click.testing import CliRunner

from holdback.admin.backup import file as file_format
from holdback.admin.backup.embedded import EmbeddedDestination
from holdback.admin.backup.rows import SideRows
from holdback.admin.cli.main import main
from holdback.admin.errors import SetupError
from holdback.streams.embedded.runtime import EmbeddedRuntime
from holdback.tables.errors import LoadUnfinished
from holdback.tables.header import FORMAT
from tests.support.backups import load_into, save
from tests.support.events import change, notification


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    return result.exit_code, result.output


@pytest.fixture
def file(deployment, tmp_path):
    deployment.send(*(change("a", n, data={"n": n}) for n in range(30)), notification("d", "one"))
    deployment.close()
    (tmp_path / "out").mkdir()
    save(deployment.data, path := tmp_path / "out/backup", deployment.now_ms)
    return path


def test_only_its_owner_can_read_it_and_nothing_else_is_left(file):
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert list(file.parent.iterdir()) == [file]


def test_a_backup_that_fails_leaves_the_last_one(deployment, file, monkeypatch):
    def full(*_):
        assert file.read_bytes() == before
        raise OSError(28, "No space left on device")

    before = file.read_bytes()
    monkeypatch.setattr(SideRows, "header", full)
    assert run("backup", file, "--data", deployment.data) == (2, "Error: No space left on device\n")
    assert (list(file.parent.iterdir()), file.read_bytes()) == ([file], before)


def test_only_a_backup_is_overwritten(deployment, file):
    (other := file.with_name("holdback.toml")).write_text("[server]")
    code, printed = run("backup", other, "--data", deployment.data)
    assert (code, "is not a backup" in printed, other.read_text()) == (2, True, "[server]")
    assert run("backup", file, "--data", deployment.data)[0] == 0


def test_a_folder_that_is_in_use_or_holds_no_log_is_refused(deployment, tmp_path):
    for data, cause in ((deployment.data, "in use by another process"), (tmp_path / "typo", "holds no embedded log")):
        code, printed = run("backup", tmp_path / "backup", "--data", data)
        assert (code, cause in printed) == (2, True)
    assert list(tmp_path.iterdir()) == [deployment.data]


def test_every_cut_and_every_changed_byte_is_refused(file):
    whole, chance = file.read_bytes(), random.Random(1)
    unpacked = gzip.decompress(whole)
    cuts = [whole[:size] for size in range(len(whole))] + [whole + b"more", whole + whole]
    repacked = [gzip.compress(unpacked[:size]) for size in range(0, len(unpacked), 7)]
    flips = [whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :] for at in range(len(whole))]
    for content in (*cuts, *repacked, *flips):
        opened = io.BytesIO(content)
        opened.name = "backup"
        try:
            list(file_format.read_file(opened))
        except SetupError:
            continue
        # gzip has bits that mean nothing, such as its date.
        assert content in flips and gzip.decompress(content) == unpacked


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: whole[:-20], "is cut short"),
        (lambda whole: whole[:-6] + bytes([whole[-6] ^ 1]) + whole[-5:], "is damaged"),
        (lambda whole: b"id,name\n", "is not a Holdback backup"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_made(file, tmp_path, spoil, cause):
    file.write_bytes(spoil(file.read_bytes()))
    code, printed = run("load", file, "--data", tmp_path / "new")
    assert (code, cause in printed, (tmp_path / "new").exists()) == (2, True, False)


@pytest.mark.parametrize(("name", "number"), [("FILE_FORMAT", 2), ("FORMAT", FORMAT + 1)])
def test_a_later_releases_file_is_refused(deployment, file, tmp_path, monkeypatch, name, number):
    with monkeypatch.context() as later:
        later.setattr(file_format, name, number)
        save(deployment.data, file, deployment.now_ms)
    code, printed = run("load", file, "--data", tmp_path / "new")
    assert (code, "upgrade Holdback" in printed, (tmp_path / "new").exists()) == (2, True, False)


def test_a_deployment_that_is_not_empty_is_refused(deployment, file):
    code, printed = run("load", file, "--data", deployment.data)
    assert (code, "is not empty" in printed) == (2, True)


@pytest.mark.parametrize("step", ["check_alone", "append", "commit_groups"])
def test_no_worker_runs_what_an_interrupted_load_left(deployment, file, tmp_path, monkeypatch, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(EmbeddedDestination, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        load_into(tmp_path / "new", file, 3, deployment.now_ms)
    with pytest.raises(LoadUnfinished):
        EmbeddedRuntime(tmp_path / "new")
    with pytest.raises(LoadUnfinished):
        save(tmp_path / "new", file, deployment.now_ms)


def test_progress_is_shown_to_the_end(deployment, file, tmp_path):
    shown = []
    load_into(tmp_path / "new", file, 3, deployment.now_ms, lambda *step: shown.append(step))
    assert shown[-1] == ("Loading", 1)
