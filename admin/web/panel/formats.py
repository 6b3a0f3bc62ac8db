"""Numbers, times and text as a page shows them."""

from datetime import UTC, datetime, timedelta

from ....connectors.text import span


def age(time: datetime) -> str:
    return span(datetime.now(UTC) - time)


def relative(time: datetime) -> str:
    ago = datetime.now(UTC) - time
    if abs(ago) < timedelta(seconds=2):
        return "just now"
    return f"{span(ago)} ago" if ago > timedelta(0) else f"in {span(-ago)}"


def is_far_ahead(time: datetime) -> bool:
    return time - datetime.now(UTC) > timedelta(hours=1)


def exact(time: datetime) -> str:
    """In UTC, since a page without scripts cannot know its reader's zone."""
    time = time.astimezone(UTC)
    return f"{time.day} {time:%b %Y, %H:%M:%S} UTC"


def day(time: datetime) -> str:
    time = time.astimezone(UTC)
    return f"{time.day} {time:%b}"


def sentence(message: str) -> str:
    """An error's message, as a sentence. One that begins with a field's name keeps that name's spelling."""
    first = message.partition(" ")[0]
    text = message[:1].upper() + message[1:] if first.isalpha() else message
    return text if text.endswith(".") else f"{text}."


def share_of(part: int, whole: int) -> str:
    """Rounding never makes it 0% or 100% when it is not."""
    percent = 100 * part / whole if whole else 0
    if 0 < percent < 0.1:
        return "under 0.1%"
    return "over 99.9%" if 99.9 < percent < 100 else f"{round(percent, 1):g}%"
