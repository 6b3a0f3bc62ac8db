"""For tests of senders and alerts."""

from holdback.schemas.jsontext import loads
from holdback.schemas.topics import Topic
from tests.support.local import eventually


class Tenant:
    """One tenant's producer, and a view of what has come of its requests."""

    def __init__(self, client, name="acme", channel="out"):
        self.client, self.name, self.channel = client, name, channel

    def notification(self, request_id, **fields):
        usual = {"definition": "order", "recipients": ["ann"], "title": request_id, "channels": [self.channel]}
        return {"type": "notification", "tenant": self.name, "request_id": request_id, **usual, **fields}

    def cancellation(self, request_id):
        return {"type": "cancellation", "tenant": self.name, "request_id": request_id}

    def notify(self, request_id, **fields):
        self.client.send(self.notification(request_id, **fields))

    def cancel(self, request_id):
        self.client.send(self.cancellation(request_id))

    def outcomes(self, type, request_id=None, topic=Topic.NOTICE_OUTCOMES):
        published = map(loads, self.client.values(topic, key=self.name, follow=False))
        return [each for each in published if each["type"] == type and request_id in (None, _request_of(each))]

    def wait_for(self, type, request_id=None, timeout_s=60):
        """The first such outcome."""
        return eventually(lambda: self.outcomes(type, request_id), timeout_s, f"{type} of {request_id}")[0]


def _request_of(message):
    return message.get("request_id") or (message.get("delivery_id") or message.get("notice_id") or "").split("/")[0]
