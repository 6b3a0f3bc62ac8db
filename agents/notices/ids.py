"""The ids of notices and deliveries, which are paths of percent-encoded parts."""


def _quote(part: str) -> str:
    return part.replace("%", "%25").replace("/", "%2F")


def _unquote(part: str) -> str:
    return part.replace("%2F", "/").replace("%25", "%")


def notice_id(request_id: str, recipient: str) -> str:
    return f"{_quote(request_id)}/{_quote(recipient)}"


def origin_of(notice: str) -> str:
    return _unquote(notice.partition("/")[0])


def delivery_id(notice: str, channel: str) -> str:
    return f"{notice}/{_quote(channel)}"


def split_delivery_id(delivery: str) -> tuple[str, str, str] | None:
    """Its notice's id, its recipient and its channel, or None if no delivery could have this id."""
    parts = delivery.split("/")
    if len(parts) != 3 or not all(parts):
        return None
    return f"{parts[0]}/{parts[1]}", _unquote(parts[1]), _unquote(parts[2])
