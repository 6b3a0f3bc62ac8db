"""The panel in this process, a visitor who can only follow its links and forms, and something to see on every page."""

from contextlib import contextmanager
from html.parser import HTMLParser
from urllib.parse import urlencode

from fastapi.testclient import TestClient

from holdback.admin.web import panel
from holdback.admin.web.paths import path
from holdback.schemas.topics import Topic
from holdback.streams.embedded.runtime import running
from tests.support.api import Served, comparison, hold_events, notification, target_status, token


@contextmanager
def with_panel(data):
    with running(data, partitions=2) as runtime:
        made = Served(runtime)
        panel.install(made.app)
        with made.http:
            yield made


class Form:
    def __init__(self, attributes):
        self.action, self.method = attributes.get("action"), attributes.get("method", "get")
        self.fields, self.boxes, self.buttons = [], [], {}


class Page(HTMLParser):
    def __init__(self, browser, response):
        super().__init__()
        self.browser, self.response, self.status = browser, response, response.status_code
        self.url = response.url.raw_path.decode()
        self.tags, self.links, self.forms = [], {}, []
        self._pieces, self._open = [], {}
        self.feed(response.text)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.append((tag, attributes))
        if tag in ("td", "dd", "small", "p", "h1", "h2"):
            self._pieces.append(" ")
        self._open[tag] = attributes, len(self._pieces)
        if tag == "form":
            self.forms.append(Form(attributes))
        elif tag == "input":
            form, field = self.forms[-1], (attributes["name"], attributes.get("value", ""))
            unticked = attributes.get("type") == "checkbox" and "checked" not in attributes
            (form.boxes if unticked else form.fields).append(field)
        elif tag == "option" and "selected" in attributes:
            self.forms[-1].fields.append((self._open["select"][0]["name"], attributes["value"]))

    def handle_data(self, text):
        self._pieces.append(text)

    def handle_endtag(self, tag):
        if tag in ("a", "button", "textarea"):
            attributes, start = self._open[tag]
            text = "".join(self._pieces[start:])
            if tag == "a":
                self.links.setdefault(text, attributes["href"])
            elif tag == "button":
                self.forms[-1].buttons[text] = attributes.get("formaction")
            else:
                self.forms[-1].fields.append((attributes["name"], text))

    @property
    def buttons(self):
        return [label for form in self.forms for label in form.buttons]

    def follow(self, text):
        return visit(self.browser, self.links[text])

    def press(self, label, tick=(), **typed):
        """`tick` holds the positions of the form's checkboxes to tick."""
        form = next((form for form in self.forms if label in form.buttons), None)
        assert form is not None, f"no button {label!r} among {self.buttons}: {self.text}"
        assert typed.keys() <= dict(form.fields).keys()
        fields = [(name, typed.get(name, value)) for name, value in form.fields] + [form.boxes[at] for at in tick]
        # As browsers do.
        encoded = urlencode([(name, value.replace("\n", "\r\n")) for name, value in fields])
        action = (form.buttons[label] or form.action).partition("#")[0]
        if form.method == "get":
            return visit(self.browser, f"{action}?{encoded}")
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Referer": f"http://testserver{self.url}"}
        return Page(self.browser, self.browser.post(action, content=encoded, headers=headers))


def visit(browser, url):
    return Page(browser, browser.get(url))


def browser_of(api, name=None):
    """Signed in as `name`, if that is given."""
    browser = TestClient(api.app, headers={"Accept": "text/html"})
    if name is not None:
        assert browser.get("/signin", params={"token": token(name)}, follow_redirects=False).status_code == 303
    return browser


def listing(rule, name, records, **end):
    about = {"rule": rule, "listing": name}
    return [
        {"type": "listing.start", "watermark": name, **about},
        {"type": "listing.page", "records": records, **about},
        {"type": "listing.end", "count": len(records), "complete": True, **about, **end},
    ]


def furnish(api, text=str):
    """Put something on every page, with all that a user could have written passed through `text`. Gives the pages."""
    held, paused, settled, listed, tenant, reader = map(
        text, ("shop-products", "invoices", "stock", "accounts", "acme", "customer-7")
    )
    ids = [text(f"item-{number}") for number in range(40)]

    def data(record_id):
        return {text("name"): f"{text('Oak desk')} {record_id}", "price": 129.5, "tags": [text("office")]}

    events = hold_events(held, ids, 30, data)
    hold = api.hold(held, [event | ({"batch": text("night")} if "batch" in event else {}) for event in events])
    api.send({"type": "change", "rule": held, "id": ids[0], "data": data(ids[0])})
    api.send({"type": "deletion", "rule": held, "id": ids[35]})
    api.command(held, "release", 409, stop_id=hold, count=1, note=text("From an old page"))

    released = api.hold(settled, hold_events(settled, ids, 30, data))
    api.command(settled, "release", stop_id=released, count=30, note=text("The warehouse has closed"))

    api.send(*hold_events(paused, ids, 0, data))
    api.command(paused, "stop", note=text("Paused while the target is upgraded"))
    api.send({"type": "change", "rule": paused, "id": ids[0], "data": {"paid": True}})

    api.command(listed, "rule.put", settings={"natural_key": [text("email")]})
    entries = [{"id": each, "data": {text("email"): f"{each}@example.com"}} for each in ids]
    api.send(*listing(listed, text("monday"), entries), *listing(listed, text("tuesday"), entries[4:]))
    api.send(*listing(listed, text("wednesday"), entries[2:]), *listing(listed, text("thursday"), [], complete=False))
    api.send({"type": "change", "rule": listed, "id": text("twin"), "data": entries[9]["data"]})
    fail(api, listed, ids[5], text("The column email is too short"))
    found = comparison(missing=ids[6:9], unknown=[text("stray")])
    api.send(target_status(listed, seq=30, error=text("The database is starting up"), comparison=found))

    words = {"title": text("Your order is late"), "body": text("It should reach you on Friday."), "data": data("")}
    api.send(
        notification(tenant, text("order-1"), [reader, text("customer-8")], channels=[text("email")], **words),
        notification(tenant, text("order-2"), [reader], **words),
        {"type": "cancellation", "tenant": tenant, "request_id": text("order-2"), "note": text("Sent in error")},
        {"type": "retire", "tenant": tenant, "definition": "none", text("dry_run"): True},
    )
    api.runtime.bus.append(Topic.RECORDS, [(held.encode(), text('{"type": "change", "rule": "shop"}').encode())])
    api.runtime.drain()

    return {
        "stops": "/",
        "hold": path("rules", held, "stops", hold),
        "manual-stop": path("rules", paused, "stops", 1),
        "ended-hold": path("rules", settled, "stops", released),
        "rules": "/rules",
        "rule": path("rules", held),
        "records": path("rules", listed, "records"),
        "failures": path("rules", listed, "records") + "?only=failed",
        "duplicates": path("rules", listed, "records") + "?only=duplicate",
        "marks": path("rules", listed, "records") + "?only=marked",
        "held-record": path("rules", held, "records", ids[1]),
        "marked-record": path("rules", listed, "records", ids[0]),
        "duplicate-record": path("rules", listed, "records", text("twin")),
        "withdrawn-record": path("rules", settled, "records", ids[1]),
        "delivery": path("rules", listed, "delivery"),
        "listings": path("rules", listed, "listings"),
        "repair": path("rules", listed, "repair"),
        "withdraw": path("rules", listed, "withdraw"),
        "history": path("rules", settled, "history"),
        "settings": path("rules", listed, "settings"),
        "notices": f"/notices?{urlencode({'tenant': tenant})}",
        "request": path("tenants", tenant, "requests", text("order-1")),
        "cancelled-request": path("tenants", tenant, "requests", text("order-2")),
        "inbox": path("tenants", tenant, "inboxes", reader),
        "recipient": path("tenants", tenant, "recipients", reader),
        "unknown-fields": "/unknown-fields",
        "audit": "/audit",
        "rejected": "/rejected",
    }


def fail(api, rule, record_id, error):
    """Answer the record's latest outcome as a target does that could not apply it."""
    outcomes = api.client.outcomes(Topic.RECORD_OUTCOMES, key=rule, follow=False)
    seq = max(each.seq for each in outcomes if each.id == record_id and each.type in ("created", "updated"))
    api.send({"type": "receipt", "rule": rule, "id": record_id, "seq": seq, "ok": False, "error": error})
