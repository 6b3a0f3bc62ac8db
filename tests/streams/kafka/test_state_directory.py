import errno
import os
from contextlib import closing
from pathlib import Path

import pytest

from holdback.schemas.topics import Side
from holdback.streams.embedded.runtime import EmbeddedRuntime
from holdback.streams.kafka.state_directory import StateDirectory
from holdback.tables.errors import DiskFull, FolderInUse, StateError


def test_two_workers_cannot_share_a_folder(tmp_path):
    with closing(StateDirectory(tmp_path, "p")), pytest.raises(FolderInUse, match="a folder of its own"):
        StateDirectory(tmp_path, "p")
    StateDirectory(tmp_path, "p").close()


@pytest.mark.parametrize(("prefix", "cluster"), [("other", "c1"), ("p", "c2")])
def test_a_folder_stays_with_its_prefix_and_cluster(tmp_path, prefix, cluster):
    with closing(StateDirectory(tmp_path, "p")) as folder:
        folder.bind("c1")
    with (
        closing(StateDirectory(tmp_path, prefix)) as folder,
        pytest.raises(StateError, match=r"prefix p on .* c1.*--data"),
    ):
        folder.bind(cluster)


def test_the_folder_of_an_embedded_log_is_refused(tmp_path):
    EmbeddedRuntime(tmp_path, partitions=1).close()
    with pytest.raises(StateError, match=r"embedded log.*leave out --brokers"):
        StateDirectory(tmp_path, "p")


def test_a_full_disk_is_named(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with closing(StateDirectory(tmp_path, "p")) as folder, pytest.raises(DiskFull, match="free some space"):
        folder.bind("c1")


def test_only_stores_that_are_unwanted_and_long_untouched_are_swept(tmp_path):
    with closing(StateDirectory(tmp_path, "p")) as folder:
        wanted, recent, stale = stores = [folder.store(Side.RECORDS, partition) for partition in range(3)]
        for store in stores:
            store.mkdir()
            (store / "rows").touch()
        for store in (wanted, stale):
            os.utime(store / "rows", (0, 0))
        folder.sweep([wanted], idle_s=3600)
    assert [store for store in stores if store.exists()] == [wanted, recent]
