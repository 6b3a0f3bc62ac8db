"""The store on disk."""

import threading
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NoReturn, cast

import rocksdict

from .errors import CorruptState, DiskFull, FolderInUse, StateError
from .store import Write

_MIB = 1024 * 1024
_SCAN_BYTES = 4 * _MIB


@cache
def block_cache() -> rocksdict.Cache:
    """One for the process, so that memory does not grow with the number of partitions."""
    return rocksdict.Cache(96 * _MIB)


def _options() -> rocksdict.Options:
    blocks = rocksdict.BlockBasedOptions()
    blocks.set_block_cache(block_cache())
    blocks.set_bloom_filter(10, False)
    options = rocksdict.Options(raw_mode=True)
    options.set_block_based_table_factory(blocks)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    # A write to a small memtable misses the processor's cache less. Several are flushed as one file.
    options.set_write_buffer_size(2 * _MIB)
    options.set_min_write_buffer_number_to_merge(5)
    options.set_max_write_buffer_number(12)
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_memtable_whole_key_filtering(True)
    options.set_max_open_files(128)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(4 * _MIB)
    return options


class RocksStore:
    def __init__(self, folder: Path, *, sync: bool = False) -> None:
        """With `sync`, a write returns only once it would survive a power cut."""
        self.folder = folder
        self.lock = threading.RLock()
        self._write_options = rocksdict.WriteOptions()
        self._write_options.sync = sync
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._db = rocksdict.Rdict(str(folder), _options())
        except Exception as error:
            self._fail(error)

    def get(self, key: bytes) -> bytes | None:
        try:
            return cast("bytes | None", self._db.get(key))
        except Exception as error:
            self._fail(error)

    def get_many(self, keys: list[bytes]) -> Sequence[bytes | None]:
        try:
            return cast("list[bytes | None]", self._db.get(keys))  # type: ignore[arg-type]
        except Exception as error:
            self._fail(error)

    def scan(self, start: bytes, end: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        # Without the bound, RocksDB would walk every deleted key that follows the range.
        options = rocksdict.ReadOptions()
        options.set_iterate_upper_bound(end)
        found: list[tuple[bytes, bytes]] = []
        size = 0
        try:
            cursor = self._db.iter(options)
            cursor.seek(start)
            while cursor.valid():
                value = cursor.value()
                found.append((cursor.key(), value))
                size += len(value)
                if len(found) == limit or size > _SCAN_BYTES:
                    break
                cursor.next()
            cursor.status()
        except Exception as error:
            self._fail(error)
        return found

    def write(self, writes: Iterable[Write]) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in writes:
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        with self.lock:
            try:
                self._db.write(batch, self._write_options)
            except Exception as error:
                self._fail(error)

    def close(self) -> None:
        with self.lock:
            try:
                self._db.close()
            except Exception as error:
                self._fail(error)

    def _fail(self, error: Exception) -> NoReturn:
        """rocksdict raises bare exceptions, so they can be classified only by their text."""
        text = str(error)
        if "No space left" in text or "quota exceeded" in text:
            raise DiskFull(f"the disk under {self.folder} is full: free some space, then start again") from error
        if "While lock file" in text or "lock hold by current process" in text:
            raise FolderInUse(
                f"{self.folder} is in use by another process: stop that one, or give this one a folder of its own"
            ) from error
        if "Corruption" in text or "While open a file for random read" in text:
            raise CorruptState(f"the state in {self.folder} is damaged ({text}): restore it from a backup") from error
        if isinstance(error, OSError) or "IO error" in text:
            raise StateError(f"cannot use {self.folder} ({text}): check the folder and its permissions") from error
        raise error
