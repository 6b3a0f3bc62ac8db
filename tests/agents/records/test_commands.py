import pytest

from tests.support.records import ids


class TestManualStop:
    def test_pauses_the_target_while_the_ledger_records(self, full):
        opened = full.command("stop").one("stop.opened")
        assert (opened["kind"], opened["state"], opened["actor"]) == ("manual", "stopped", "support")
        assert full.change("new") + full.change("001", data={}) + full.delete("002") + full.wait("1d") == []
        assert full.status("new") == "pending"
        assert full.change("001", data={}, version=2) + full.change("001", version=1).of("updated") == []

    def test_resume_sends_each_net_change_once_and_then_steps(self, full):
        full.command("stop")
        full.change("new", data={"v": 1}, version=1)
        full.change("brief")
        full.change("001", "002", "003", data={"v": 1})
        full.change("new", data={"v": 2}, version=2)
        full.change("002")
        full.delete("brief", "003")
        full.wait()
        outcomes = full.command("resume", stop_id=1)[2:]
        assert [(o["type"], o["id"]) for o in outcomes] == [
            ("updated", "001"),
            ("created", "new"),
            ("withdrawn", "003"),
        ]
        assert (outcomes[1]["data"], outcomes[1]["version"]) == ({"v": 2}, 2)
        assert full.wait("31d").ids("purged") == ["003"]

    def test_an_update_behind_a_deletion_goes_out_if_that_is_called_off(self, full):
        full.command("stop")
        full.change("001", "002", data={"v": 1})
        full.delete("001", "002")
        assert full.command("resume", stop_id=1).types == ["applied", "stop.ended"]
        assert full.command("keep", ids=["001"]).one("updated")["data"] == {"v": 1}
        assert full.change("002", data={"v": 1}).types == ["kept", "updated"]

    def test_a_record_that_the_target_never_had_is_created_not_restored(self, full):
        full.command("stop")
        full.change("brief")
        full.delete("brief")
        full.command("resume", stop_id=1)
        assert full.change("brief").types == ["created"]

    def test_puts_off_retries_and_restores(self, full):
        full.delete("000", "001")
        withdrawn = full.wait()[0]
        full.receipt(withdrawn, ok=False)
        full.receipt({"id": "050", "seq": 51}, ok=False)
        full.command("stop")
        assert (full.command("retry") + full.command("restore", ids=["001"])).types == ["applied", "applied"]
        sent = full.command("resume", stop_id=1)[2:]
        assert [(o["type"], o.get("retry_of")) for o in sent] == [
            ("withdrawn", withdrawn["seq"]),
            ("created", 51),
            ("restored", None),
        ]

    def test_a_burst_under_it_trips_at_the_resume(self, full):
        full.command("stop")
        full.delete(*ids(20))
        assert full.command("resume", stop_id=1).one("stop.opened")["stop_id"] == 2

    def test_stands_beside_a_hold(self, held):
        held.command("stop")
        assert held.command("stop").types == ["applied"]
        assert held.command("resume", stop_id=1)[0]["reason"] == "stale_stop"
        assert held.command("discard", stop_id=2)[0]["reason"] == "stale_stop"
        assert held.command("resume", stop_id=2).one("stop.ended")["state"] == "withdrawals_held"


def test_an_answer_repeats_who_asked_and_why(rig):
    answer = rig.command("stop", note="drill", command_id="c1")[0]
    assert [answer[name] for name in ("type", "action", "actor", "note", "command_id")] == [
        *("applied", "stop", "support", "drill", "c1")
    ]


def test_an_answer_says_what_was_asked(rig):
    assert rig.put(window="1h")[0]["details"] == {"settings": {"window": 3600}}
    assert rig.command("keep", ids=ids(30))[0]["details"] == {"ids": ids(20)}


def test_a_command_id_acts_once_and_is_answered_each_time(rig):
    rig.command("stop", command_id="c1")
    rig.command("resume", stop_id=1)
    assert [(o["type"], o["repeated"]) for o in rig.command("stop", command_id="c1")] == [("applied", True)]


def test_a_refused_command_does_not_act_when_it_is_delivered_again(full):
    assert full.command("release", stop_id=1, count=20, command_id="c1").types == ["refused"]
    full.delete(*ids(20))
    full.wait()
    assert full.command("release", stop_id=1, count=20, command_id="c1").types == ["refused"]


def test_put_changes_only_what_it_names(rig):
    rig.put(max_count=None, window="1h")
    rig.put(min_count=7)
    rig.wait()
    settings = rig.states[-1]["settings"]
    assert [settings[name] for name in ("max_count", "window", "min_count", "deletion_delay")] == [None, 3600, 7, 60]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"max_fractoin": 0.5}, "settings.max_fractoin"),
        ({"max_fraction": 10}, "settings.max_fraction"),
        ({"max_fraction": None}, "settings.max_fraction"),
        ({"min_count": "5"}, "settings.min_count"),
        ({"window": "soon"}, "settings.window"),
        ({"window": 0}, "settings.window"),
        ({"deletion_delay": -1}, "settings.deletion_delay"),
        ({"grace": "47h"}, "settings.grace"),
        ({"reversible": False}, "settings.reversible"),
    ],
)
def test_bad_settings_are_refused_whole_by_name(rig, settings, named):
    refused = rig.put(assume_known=9, **settings).one("refused")
    assert (refused["reason"], refused["message"].split(":")[0]) == ("invalid", named)
    assert rig.rule().policy.assume_known == 0


def test_a_longer_refresh_may_not_outgrow_a_stated_grace(rig):
    rig.put(grace="48h")
    assert rig.put(refresh="25h").types == ["refused"]
    assert rig.put(refresh="25h", grace=None).types == ["applied"]


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("release", {"stop_id": 1}),
        ("release", {"stop_id": 1, "count": 20, "idz": ["000"]}),
        ("release", {"stop_id": 1, "count": 0, "ids": []}),
        ("keep", {}),
        ("stop", {"actor": None}),
        ("restore", {"ids": ["a"], "stop_id": 1}),
        ("repair", {}),
    ],
)
def test_a_malformed_command_is_refused_under_its_id(held, kind, fields):
    (refused,) = held.command(kind, command_id="c1", **fields)
    assert (refused["reason"], refused["action"], refused["command_id"]) == ("invalid", kind, "c1")


def test_a_rules_state_is_published_at_most_once_a_second_and_ends_up_current(rig):
    for record_id in ids(30):
        rig.change(record_id)
        rig.wait("100ms")
    rig.delete("000")
    rig.wait("2d")
    assert [state["at"][11:19] for state in rig.states[:4]] == ["00:00:00", "00:00:01", "00:00:02", "00:00:03"]
    assert [(state["counts"]["known"], state["counts"]["recent"]) for state in rig.states[-2:]] == [(29, 1), (29, 0)]


def test_a_rules_state_shows_a_holds_start_and_end_before_the_work_that_follows(held):
    assert [(state["state"], state["counts"]["held"]) for state in held.states[-1:]] == [("withdrawals_held", 0)]
    held.wait()
    held.command("release", stop_id=1, count=20)
    held.wait()
    assert [(state["state"], state["counts"]["waiting"], state["counts"]["held"]) for state in held.states[-3:]] == [
        ("withdrawals_held", 20, 20),
        ("active", 20, 0),
        ("active", 0, 0),
    ]


def test_a_rules_state_lists_its_open_stops(held):
    held.command("stop", note="looking")
    held.wait()
    breaker, manual = held.states[-1]["stops"]
    assert (breaker["kind"], breaker["finding"]["waiting"]) == ("breaker", 20)
    assert (manual["stop_id"], manual["note"], manual["opened_at"]) == (2, "looking", "2026-01-01T00:01:00Z")


def test_a_shorter_retention_applies_though_nothing_was_withdrawn_when_it_was_set(full):
    full.delete("000")
    full.wait()
    full.change("000")
    full.put(retention="1h")
    assert (full.delete("001") + full.wait("61m")).types == ["withdrawn", "purged"]


def test_a_rules_state_follows_a_shorter_window(full):
    full.delete("000")
    full.wait("2m")
    full.put(window="1h")
    full.wait("1h")
    assert full.states[-1]["counts"]["recent"] == 0


@pytest.mark.parametrize("repeat", [{"data": None}, {"data": {"n": 1}, "version": 3}])
def test_a_change_that_a_stop_put_off_keeps_its_payload_when_the_source_repeats_it(full, repeat):
    full.command("stop")
    full.change("000", data={"n": 1}, version=1, payload="first")
    full.delete("000", version=2)
    outcomes = full.command("resume", stop_id=1) + full.change("000", **repeat)
    assert outcomes.one("updated")["payload"] == "first"
