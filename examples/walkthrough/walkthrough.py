"""What the manual's worked examples run on: the real agents, a clock that you move, and a summary of the outcomes.

Start `python` in this folder, and type `from walkthrough import Rule, Tenant`.
"""

from collections import Counter
from itertools import count

from holdback import Driver

# The fields that the summary shows, for the outcomes that have them.
RULE_FIELDS = ("kind", "reason", "cause", "approved_by", "marked", "confirmed", "cleared", "restored", "absent")
NOTICE_FIELDS = ("reason", "told", "count", "unread", "handle", "maybe_sent")


def details(outcome, names):
    return "".join(f" {name}={outcome[name]}" for name in names if outcome.get(name))


class Rule:
    """A rule whose target has had the records 0, 1, 2… for a day. `target` is what that target now holds."""

    def __init__(self, records, **settings):
        self.target, self._driver, self._exports = {}, Driver(), count(1)
        self._apply(self._driver.send({"type": "rule.put", "rule": "shop", "actor": "setup", "settings": settings}))
        self._apply(self._driver.send(*self._listing(range(records))))
        self._apply(self._driver.advance("24h"))

    def change(self, ids, data=None, **fields):
        self.send(*({"type": "change", "id": id, "data": data or {}, **fields} for id in ids))

    def delete(self, ids, **fields):
        self.send(*({"type": "deletion", "id": id, **fields} for id in ids))

    def export(self, ids, **fields):
        """Send a listing of these ids, or of this mapping from id to data."""
        self.send(*self._listing(ids, **fields))

    def command(self, kind, **fields):
        self.send({"type": kind, "actor": "support", **fields})

    def send(self, *events):
        self._show(self._driver.send(*({"rule": "shop", **event} for event in events)))

    def wait(self, duration):
        self._show(self._driver.advance(duration))

    def _listing(self, ids, complete=True, **fields):
        about = {"rule": "shop", "listing": f"export-{next(self._exports)}"}
        records = [{"id": id, "data": ids[id] if isinstance(ids, dict) else {}} for id in ids]
        yield {"type": "listing.start", **about, "watermark": about["listing"], **fields}
        for first in range(0, len(records), 1000):
            yield {"type": "listing.page", **about, "records": records[first : first + 1000]}
        yield {"type": "listing.end", **about, "count": len(records), "complete": complete}

    def _apply(self, outcomes):
        for outcome in outcomes:
            if outcome["type"] in ("created", "updated", "restored"):
                self.target[outcome["id"]] = outcome["data"]
            elif outcome["type"] == "withdrawn":
                self.target.pop(outcome["id"], None)

    def _show(self, outcomes):
        self._apply(outcomes)
        lines = Counter()
        for each in outcomes:
            if each["type"] not in ("applied", "result"):
                finding = details(each.get("finding", {}), ("waiting", "threshold"))
                lines[each["type"] + details(each, RULE_FIELDS) + finding, "id" in each] += 1
        for (line, is_about_a_record), times in lines.items():
            print(f"{times} {line}" if is_about_a_record else line)


class Tenant:
    def __init__(self):
        self._driver = Driver()

    def notify(self, request_id, recipients, **fields):
        wording = {"definition": "review", "title": "Please review"}
        self.send("notification", request_id=request_id, recipients=recipients, **wording | fields)

    def cancel(self, request_id=None, **fields):
        self.send("cancellation", request_id=request_id, **fields)

    def send(self, kind, **fields):
        self._show(self._driver.send({"type": kind, "tenant": "acme", **fields}))

    def wait(self, duration):
        self._show(self._driver.advance(duration))

    def _show(self, outcomes):
        for each in outcomes:
            subject = next(filter(None, map(each.get, ("delivery_id", "notice_id", "request_id", "supersede_key"))))
            print(f"{each['type']} {subject}{details(each, NOTICE_FIELDS)}")
