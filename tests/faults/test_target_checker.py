"""The checker of targets, on a release that was stopped and taken back: as it should arrive, and with a fault."""

import pytest

from benchmarks.faults.checker.targets import Findings, Promises, check_table, check_webhook, posted

STORY = [
    *(("created", id_, 1) for id_ in "abcd"),  # 1 to 4
    ("updated", "a", 2),
    ("held", "b", None),
    *(("withdrawn", id_, None) for id_ in "bcd"),  # 7 to 9
    ("restored", "b", 1),
    ("restored", "c", 1),
]
OUTCOMES = [
    {"type": kind, "id": id_, "seq": seq, "at": f"2030-01-01T00:00:{seq:02}.000Z", "data": edition and {"n": edition}}
    for seq, (kind, id_, edition) in enumerate(STORY, 1)
]
PROMISES = Promises(stops=[(10, 20)], undone={7: 15, 8: 15})
# Each `seq` with the time of its arrival. 7 was in flight at the stop, and 8 was passed over.
SOUND = [(1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (7, 11), (9, 21), (10, 22), (11, 23)]
ROWS = {"a": ({"n": 2}, True), "b": ({"n": 1}, True), "c": ({"n": 1}, True), "d": ({"n": 1}, False)}


def posts(timeline):
    return [posted(f"msg-{seq}", at_s, OUTCOMES[seq - 1]) for seq, at_s in sorted(timeline, key=lambda one: one[1])]


def changes(timeline):
    """Those at the same time are one transaction."""
    return [post._replace(request=f"tx-{post.at_s}", seq=None) for post in posts(timeline)]


def without(seq):
    return [one for one in SOUND if one[0] != seq]


def webhook(timeline):
    return check_webhook(OUTCOMES, posts(timeline), PROMISES)


def table(timeline, rows=ROWS):
    return check_table(OUTCOMES, changes(timeline), rows, PROMISES)


def test_a_sound_delivery_has_no_problems():
    assert webhook(SOUND).problems() == table(SOUND).problems() == []


def test_a_webhook_may_get_a_repeat_after_later_outcomes():
    assert webhook([*SOUND, (1, 30)]) == Findings()


def test_a_repeat_under_another_webhook_id_is_found():
    repeat = posted("other", 30, OUTCOMES[0])
    assert check_webhook(OUTCOMES, [*posts(SOUND), repeat], PROMISES) == Findings(["a"], uncalled_for=[repeat])


@pytest.mark.parametrize(("seq", "differing"), [(1, []), (5, ["a"]), (9, ["d"]), (10, ["b"]), (11, [])])
def test_an_outcome_that_a_webhook_never_got_is_found(seq, differing):
    assert webhook(without(seq)) == Findings(differing, lost=[seq])


@pytest.mark.parametrize(
    ("rows", "differing"),
    [
        (ROWS | {"a": ({"n": 1}, True)}, "a"),
        (ROWS | {"b": ({"n": 1}, False)}, "b"),
        (ROWS | {"d": ({"n": 1}, True)}, "d"),
        (ROWS | {"e": ({"n": 1}, True)}, "e"),
        ({id_: ROWS[id_] for id_ in "abd"}, "c"),
    ],
)
def test_a_row_that_ends_wrong_is_found(rows, differing):
    assert table(SOUND, rows).problems() == [f"1 differing, such as ['{differing}']"]


def test_a_change_that_a_table_got_twice_or_that_was_never_committed_is_found():
    twice, aborted = changes([(5, 30)])[0], changes([(3, 0)])[0]._replace(data={"n": 9})
    found = check_table(OUTCOMES, [aborted, *changes(SOUND), twice], ROWS, PROMISES)
    assert found == Findings(uncalled_for=[aborted, twice])


def test_only_the_request_or_batch_in_flight_may_arrive_under_a_stop():
    assert table([*without(9), (9, 11)]) == Findings()
    assert table([*without(9), (9, 12)]) == Findings(after_stop=["tx-12"])
    assert webhook([*without(9), (9, 12)]) == Findings(after_stop=["msg-9"])


@pytest.mark.parametrize("check", [webhook, table])
def test_a_withdrawal_that_arrives_after_its_restore_is_found_though_the_end_is_right(check):
    assert check([*SOUND, (8, 20.5)]) == Findings(undone=[8])


def test_a_gap_in_the_outcomes_is_found():
    assert check_webhook(OUTCOMES[:5] + OUTCOMES[6:], posts(SOUND), PROMISES) == Findings(gaps=[7])
