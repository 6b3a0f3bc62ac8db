"""Why stored state cannot be used. Each message names the remedy."""


class StateError(Exception):
    """Trying again will not help: a person has to act."""


class FolderInUse(StateError):
    """Another process has the data folder open."""


class DiskFull(StateError):
    """The disk under the data folder has no room."""


class CorruptState(StateError):
    """The files in the data folder are damaged."""


class NewerFormat(StateError):
    """A later version wrote this state."""


class PartitionsChanged(StateError):
    def __init__(self, written_with: int, found: int) -> None:
        super().__init__(
            f"the state was written for {written_with} partitions, and the topics now have {found}. Going on would "
            "part rules and tenants from their ledgers, holds and notices. Nothing has been changed: stop every "
            "worker, run `holdback backup FILE` on these topics, and then `holdback load FILE` with a new --prefix"
        )


class LoadUnfinished(StateError):
    def __init__(self) -> None:
        super().__init__(
            "`holdback load` has not finished here, so the state is not whole. If it is still running, wait for it. "
            "If not, delete this data folder, and on Kafka every topic of this prefix, and load again"
        )
