"""The outcomes expected for one tenant's events, for the part of the manual that the load uses."""

from collections import Counter
from typing import Any

from .records import Json


class TenantModel:
    """Each request has the one channel `email`, and each grant gets its result before it expires."""

    def __init__(self, tenant: str) -> None:
        self.owed: list[tuple[str, Json]] = []
        self._tenant = tenant
        self._open: dict[str, Json] = {}
        self._arrived: set[str] = set()
        self._cancelled: set[str] = set()
        self._deliveries: dict[str, str] = {}
        self._unread: Counter[str] = Counter()

    def apply(self, event: Json) -> None:
        match event["type"]:
            case "notification":
                self._notify(event["request_id"], event)
            case "cancellation":
                self._cancel(event["request_id"])
            case "delivery.claim":
                if (state := self._deliveries.get(event["delivery_id"], "unknown")) == "queued":
                    self._move(event["delivery_id"], "granted", sender=event["sender"])
                else:
                    self._expect(
                        "delivery.refused", delivery_id=event["delivery_id"], sender=event["sender"], reason=state
                    )
            case "delivery.result":
                self._move(event["delivery_id"], "sent")
                if event["delivery_id"].partition("/")[0] in self._cancelled:
                    self._recall(event["delivery_id"])

    def _notify(self, request_id: str, event: Json) -> None:
        if request_id in self._arrived:
            self._expect("ignored", request_id=request_id, reason="duplicate")
        elif request_id in self._cancelled:
            self._expect("cancelled", request_id=request_id, reason="tombstone", told=0)
        else:
            self._open[request_id] = event
            self._expect("accepted", request_id=request_id)
            for recipient in event["recipients"]:
                self._count("notice.shown", event, recipient, +1)
                self._move(f"{request_id}/{recipient}/email", "queued")
        self._arrived.add(request_id)

    def _cancel(self, request_id: str) -> None:
        self._cancelled.add(request_id)
        if event := self._open.pop(request_id, None):
            self._expect("cancelled", request_id=request_id, reason="cancellation", told=len(event["recipients"]))
            for recipient in event["recipients"]:
                self._count("notice.withdrawn", event, recipient, -1)
                delivery_id = f"{request_id}/{recipient}/email"
                if self._deliveries[delivery_id] == "queued":
                    self._move(delivery_id, "cancelled")
                elif self._deliveries[delivery_id] == "sent":
                    self._recall(delivery_id)
        elif request_id in self._arrived:
            self._expect("ignored", request_id=request_id, reason="settled")
        else:
            self._expect("tombstoned", request_id=request_id)

    def _count(self, kind: str, event: Json, recipient: str, change: int) -> None:
        self._unread[recipient] += change
        self._expect(kind, notice_id=f"{event['request_id']}/{recipient}", unread=self._unread[recipient])

    def _move(self, delivery_id: str, state: str, **fields: Any) -> None:
        self._deliveries[delivery_id] = state
        self._expect(f"delivery.{state}", delivery_id=delivery_id, **fields)

    def _recall(self, delivery_id: str) -> None:
        self._deliveries[delivery_id] = "recalled"
        self._expect("delivery.recall", delivery_id=delivery_id, handle=f"<{delivery_id}>")

    def _expect(self, kind: str, **fields: Any) -> None:
        self.owed.append(("notice-outcomes", {"type": kind, "tenant": self._tenant, **fields}))
