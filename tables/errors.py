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
