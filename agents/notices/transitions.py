"""The state transitions of requests and deliveries. The diagrams in docs/notices.md are drawn from these tables."""

from typing import Final, Literal

RequestState = Literal["new", "accepted", "dispatched", "cancelled", "superseded", "settled"]
RequestTrigger = Literal[
    "accept", "dispatch", "tombstone", "outdated", "cancellation", "replaced", "expired", "retired"
]

DeliveryState = Literal["new", "queued", "granted", "retrying", "sent", "recalled", "failed", "cancelled"]
DeliveryTrigger = Literal["queue", "claim", "failure", "give_up", "call_off", "success", "recall"]

REQUEST: Final[dict[tuple[RequestState, RequestTrigger], RequestState]] = {
    ("new", "accept"): "accepted",
    ("new", "tombstone"): "cancelled",
    ("new", "outdated"): "superseded",
    ("accepted", "dispatch"): "dispatched",
    ("accepted", "cancellation"): "cancelled",
    ("accepted", "replaced"): "superseded",
    ("accepted", "expired"): "settled",
    ("accepted", "retired"): "settled",
    ("dispatched", "cancellation"): "cancelled",
    ("dispatched", "replaced"): "superseded",
    ("dispatched", "expired"): "settled",
    ("dispatched", "retired"): "settled",
}

DELIVERY: Final[dict[tuple[DeliveryState, DeliveryTrigger], DeliveryState]] = {
    ("new", "queue"): "queued",
    ("queued", "claim"): "granted",
    ("queued", "call_off"): "cancelled",
    ("granted", "success"): "sent",
    ("granted", "failure"): "retrying",
    ("granted", "give_up"): "failed",
    ("granted", "call_off"): "cancelled",
    ("retrying", "queue"): "queued",
    ("retrying", "give_up"): "failed",
    ("retrying", "call_off"): "cancelled",
    ("sent", "recall"): "recalled",
    # A message that went out is recorded however late its result comes.
    ("queued", "success"): "sent",
    ("retrying", "success"): "sent",
    ("failed", "success"): "sent",
    ("cancelled", "success"): "sent",
    ("sent", "success"): "sent",
    ("recalled", "success"): "sent",
}
