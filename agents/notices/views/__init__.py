"""Read-only pages of one task's store. What each reads is bounded, however large the tenant is."""

from .models import MAX_LIMIT, Untold
from .notices import find_notice, inbox
from .recipients import delivery_totals, recipient_requests, request_recipients, take_back_plan
from .requests import request_history

__all__ = [
    "MAX_LIMIT",
    "Untold",
    "delivery_totals",
    "find_notice",
    "inbox",
    "recipient_requests",
    "request_history",
    "request_recipients",
    "take_back_plan",
]
