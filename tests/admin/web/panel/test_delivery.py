"""What the pages say of a target, whose statuses these tests send by hand."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from holdback.admin.web.delivery import find_troubles
from holdback.admin.web.paths import path
from holdback.schemas.rule_states import TargetStatus
from tests.support.api import comparison, hold_events, target_status
from tests.support.local import eventually
from tests.support.panel import browser_of, fail, visit


@pytest.fixture
def page(api, support, rule):
    api.send(*hold_events(rule, deleted=0))
    return lambda *parts: visit(support, path("rules", rule, *parts))


def catch_up(api, rule, **fields):
    api.send(target_status(rule, seq=10**9, **fields))


def reloads(page):
    return "Refresh" in page.response.headers


def test_the_first_page_is_not_all_well_while_a_target_is_down_or_differs(api, support, rule, page):
    def home():
        return visit(support, "/").text

    catch_up(api, rule, comparison=comparison(unknown=["x"]))
    eventually(lambda: "Up to date" in home())
    assert "Nothing is stopped" in home()
    for status, says in (
        ({"error": "connection refused"}, "to apply: connection refused"),
        ({"comparison": comparison(missing=["1", "2"])}, "2 rows missing or wrong"),
    ):
        catch_up(api, rule, **status)
        eventually(lambda says=says: says in home())
        assert "1 rule is in trouble" in home()
        assert "Nothing is stopped" not in home() and "Up to date" not in home()
        assert rule in visit(support, "/rules").follow("In trouble").links
    catch_up(api, rule, comparison=comparison())
    eventually(lambda: "Nothing is stopped" in home())


def test_a_record_is_only_published_until_the_target_has_it(api, rule, page):
    def says(record_id):
        return page("records", record_id).text

    api.command(rule, "rule.put", settings={"deletion_delay": 0})
    api.send({"type": "deletion", "rule": rule, "id": 19})
    assert "Holdback cannot say that it arrived" in says(0)
    api.send(target_status(rule, seq=1))
    assert "0 Delivered" in says(0) and "In the target Yes" in says(0)
    assert "1 Published" in says(1) and "In the target Not confirmed" in says(1) and "Delivered" not in says(1)
    assert "19 Withdrawal published" in says(19) and "In the target Not confirmed" in says(19)
    assert [page("records").text.count(word) for word in ("Delivered", "Published", "Withdrawal pub")] == [1, 18, 1]
    catch_up(api, rule)
    assert "19 Withdrawn" in says(19) and "In the target No " in says(19)
    fail(api, rule, "1", "too long")
    assert "In the target Not confirmed: it refused" in says(1) and "Records refused" in page().text


def test_a_refused_erasure_is_shown_as_trouble_with_its_id(api, rule, page):
    api.command(rule, "withdraw", ids=["1"], erase=True)
    purged = json.loads(list(api.client.values("record-outcomes", key=rule, follow=False))[-1])
    api.send({"type": "receipt", "rule": rule, "id": "1", "seq": purged["seq"], "ok": False, "error": "in use"})
    catch_up(api, rule)
    assert "Records refused" in page().text and "Up to date" not in page().text
    assert "1 Failed" in page("delivery").follow("See the refused records").text
    assert "it was erased, but the target still has it: in use" in page("records", "1").text


def test_only_support_sees_errors_and_ids(api, rule, page):
    catch_up(api, rule, error="secret-1", comparison=comparison(missing=["secret-2"]))
    api.send({"type": "connector.status", "connector": "source", "rule": rule, "error": "secret-3"})
    eventually(lambda: [each for each in api.get("rules", search=rule)["rules"] if each["source"]])
    for caller, secrets in (("ana", 3), ("wall", 0)):
        for answer in (api.get("rules", rule, caller=caller), api.get("rules", search=rule, caller=caller)["rules"][0]):
            assert json.dumps(answer).count("secret") == secrets
            assert answer["target"]["error"] and answer["target"]["comparison"]["counts"] == {"missing": 1}
    for address in ("/", path("rules", rule)):
        text = visit(browser_of(api, "wall"), address).text
        assert "Target down" in text and "Source failing" in text and "secret" not in text


@pytest.mark.parametrize(
    ("state", "minutes", "found"), [("active", 4, []), ("active", 6, ["stalled"]), ("stopped", 6, [])]
)
def test_a_target_that_makes_no_progress_is_stalled_unless_its_rule_is_stopped(state, minutes, found):
    since = datetime.now(UTC) - timedelta(minutes=minutes)
    target = TargetStatus.model_construct(behind_since=since, error=None, comparison=None)
    assert list(find_troubles(state, 0, target, None)) == found


def test_a_verify_is_followed_to_its_result(api, rule, page):
    assert page("delivery").buttons == ["Sign out"]
    catch_up(api, rule)
    assert not reloads(page("delivery"))
    asked = page("delivery").press("Verify the table").press("Verify the table")
    assert "Applied: Verify the target" in asked.text and "waiting for the target" in asked.text and reloads(asked)
    catch_up(api, rule, comparison=comparison(1, finished=False))
    assert ("progress", {"value": "0.25"}) in page("delivery").tags
    catch_up(api, rule, comparison=comparison(1, wrongly_deleted=["7"]))
    done = page("delivery")
    assert "found 1 row missing or wrong" in done.text and not reloads(done)
    assert "7 Published" in done.follow("7").text


@pytest.mark.parametrize(("tick", "adopt"), [([], False), ([0], True)])
def test_a_rebuild_adopts_only_if_that_is_ticked(api, rule, page, tick, adopt):
    catch_up(api, rule)
    page("delivery").press("Rebuild the target").press("Rebuild the target", tick=tick)
    assert api.get("audit", rule=rule)["entries"][0]["details"].get("adopt", False) is adopt
    api.send(target_status(rule, seq=25))
    assert "Rebuilding: 5 of 20 outcomes applied" in page("delivery").text and reloads(page("delivery"))


def test_rebuilding_a_webhook_says_that_everything_is_sent_again(api, rule, page):
    catch_up(api, rule, kind="webhook")
    assert "Verify the table" not in page("delivery").buttons
    confirmation = page("delivery").press("Rebuild the target")
    assert "The webhook is sent everything again" in confirmation.text and not confirmation.forms[-1].boxes


def test_a_release_shows_its_progress_and_its_undo_calls_off_the_rest(api, rule, page):
    page("settings").press("Save the changes", withdraw_rate="0.01")
    hold = api.hold(rule)
    catch_up(api, rule)
    api.command(rule, "release", stop_id=hold, count=12)
    released = page("stops", hold)
    assert "1 of 12 withdrawals published, 18 minutes left" in released.text and reloads(released)
    confirmation = released.press("Restore what this hold withdrew")
    assert "11 records will be kept." in confirmation.text
    confirmation.press("Restore 1 and keep 11")
    api.runtime.drain()
    assert {"known": 20, "waiting": 0, "withdrawn": 0}.items() <= api.get("rules", rule)["counts"].items()


def test_a_release_is_not_over_while_the_target_is_behind(api, rule, page):
    hold = api.hold(rule)
    catch_up(api, rule)
    api.command(rule, "release", stop_id=hold, count=12)
    behind = page("stops", hold)
    assert "12 outcomes of this rule still to apply" in behind.text and reloads(behind)
    catch_up(api, rule)
    assert "has applied all" in page("stops", hold).text and not reloads(page("stops", hold))


def test_the_pace_is_set_and_cleared(api, rule, page):
    for typed, rate in (("1,500", 1500), ("0.5", 0.5), ("", None)):
        saved = page("settings").press("Save the changes", withdraw_rate=typed)
        assert ("withdraw_rate", typed) in saved.forms[-1].fields
        assert api.get("rules", rule)["settings"]["withdraw_rate"] == rate
    for typed in ("0", "0,5", "0,500", "fast", "nan", "inf"):
        assert "Nothing was saved. Pace:" in page("settings").press("Save the changes", withdraw_rate=typed).text
