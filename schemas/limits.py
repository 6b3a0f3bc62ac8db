"""The sizes past which input is refused."""

from typing import Final

MAX_EVENT_BYTES: Final = 900 * 1024
MAX_DATA_BYTES: Final = 256 * 1024
MAX_WORDING_BYTES: Final = 16 * 1024
MAX_NAME_BYTES: Final = 512
MAX_NOTE_BYTES: Final = 16 * 1024
MAX_DEPTH: Final = 64
MAX_PAGE_ENTRIES: Final = 10_000
MAX_RECIPIENTS: Final = 10_000
MAX_VARIABLES: Final = 32
MAX_AHEAD_MS: Final = 3_600_000
MAX_SEND_AT_MS: Final = 366 * 86_400_000

# A row or an outcome can join parts of several events, so topics and producers allow more than one event's size.
MAX_MESSAGE_BYTES: Final = 4 * 1024 * 1024
