from datetime import timedelta
from typing import get_args

import pytest

from holdback.connectors.alerts.wording import finding_sentence, word_outcome, word_reminder
from holdback.schemas.rule_outcomes import (
    Alert,
    AlertKind,
    Finding,
    ListingFault,
    ListingRejected,
    StopEnded,
    StopKind,
    StopOpened,
    StopReason,
)
from holdback.schemas.rule_states import Counts, OpenStop, RuleState

OUTCOME = {"rule": "books", "at": "2026-01-01T00:00:00Z", "seq": 1}
STOP = {**OUTCOME, "stop_id": 3, "state": "active", "actor": "{ann}"}


def finding(**fields):
    usual = {"waiting": 12_000, "known": 50_000, "threshold": 1000, "limit": 1000, "recent": 0, "allowance": 0}
    return Finding(**usual | fields, causes={}, sample=[])


@pytest.mark.parametrize(
    ("fields", "sentence"),
    [
        ({}, "12,000 of 50,000 records were about to be withdrawn, more than the limit of 1,000."),
        (
            {"waiting": 1, "known": 1, "threshold": 0, "limit": 1, "recent": 1},
            "1 of 1 record was about to be withdrawn, more than the 0 allowed "
            "(the limit of 1, less 1 recent withdrawal).",
        ),
        (
            {"threshold": 1500, "allowance": 500},
            "12,000 of 50,000 records were about to be withdrawn, more than the 1,500 allowed "
            "(the limit of 1,000, plus 500 already released).",
        ),
        (
            {"waiting": 40, "spiked": 2},
            "40 of 50,000 records were about to be withdrawn, "
            "and 2 of them went missing in a spike, which always needs approval.",
        ),
    ],
)
def test_a_finding_gives_the_reason_that_tripped_it(fields, sentence):
    assert finding_sentence(finding(**fields)) == sentence


def test_every_kind_of_outcome_has_words_of_its_own():
    opened = [
        StopOpened(**STOP, type="stop.opened", kind=kind, finding=finding() if kind == "breaker" else None)
        for kind in get_args(StopKind)
    ]
    ended = [StopEnded(**STOP, type="stop.ended", kind="breaker", reason=reason) for reason in get_args(StopReason)]
    alerts = [
        Alert(**OUTCOME, type="alert", kind=kind, count=1200, id="b7", sample=["007", "7"])
        for kind in get_args(AlertKind)
    ]
    rejected = [
        ListingRejected(**OUTCOME, type="listing.rejected", listing="L1", reason=why) for why in get_args(ListingFault)
    ]
    wordings = [word_outcome(outcome) for outcome in opened + ended + alerts + rejected]
    assert len({text for _, text in wordings}) == len(wordings)
    assert all(headline.startswith("books: ") and text.endswith(".") for headline, text in wordings)
    for alert in alerts:
        # A failing source's count is in minutes, and an export's age in seconds.
        count = {
            "source_failing": "20 hours",
            "export_stale": "20 minutes",
            "clock_ahead": "20 minutes",
            "fields_missing": "1,198 more",
        }
        assert count.get(alert.kind, "1,200") in word_outcome(alert).text
    assert word_outcome(ended[0]) == (
        "books: hold 3 has ended",
        "{ann} released the hold. What was approved goes, unless later deletions open a new hold. The rule is active.",
    )


@pytest.mark.parametrize(
    ("age_s", "span"), [(1, "1 second"), (5400, "90 minutes"), (14_401, "4 hours"), (3e5, "3 days")]
)
def test_a_reminder_says_how_long_and_how_many(age_s, span):
    stop = OpenStop(stop_id=3, kind="breaker", actor=None, note=None, opened_at=OUTCOME["at"], finding=finding())
    state = RuleState.model_construct(rule="books", counts=Counts.model_construct(held=11_000))
    text = word_reminder(state, stop, timedelta(seconds=age_s)).text
    assert text.startswith(f"Hold 3 has been open for {span}. 12,000 of 50,000")
    assert "Held now: 11,000." in text


@pytest.mark.parametrize("kind", ["target_down", "source_failing", "records_refused"])
def test_a_connectors_alert_quotes_its_error_if_it_has_one(kind):
    fields = {**OUTCOME, "type": "alert", "kind": kind, "count": 3, "id": "b7"}
    without = word_outcome(Alert(**fields)).text
    assert word_outcome(Alert(**fields, error="HTTP 503")).text == f'{without} The last error was "HTTP 503".'
