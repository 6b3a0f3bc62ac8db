import json
import os
import random
import tomllib
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from holdback.admin.cli.main import main
from holdback.admin.cli.simulate.history import time_in_name
from holdback.admin.cli.simulate.script import Script
from tests.support.cron import people

START = datetime(2024, 3, 1, tzinfo=UTC)
ALL = people(200)


def run(*arguments, **options):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)], catch_exceptions=False, **options)


def simulate(*arguments, **options):
    result = run(*arguments, "--json", **options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def table(report):
    """Mirror, count guard, percent guard, Holdback and the suggestion: withdrawn, returned, holds, held at the end."""
    return [(row["withdrawn"], row["returned"], row["holds"], row["held_at_end"]) for row in report["results"]]


def exports(folder, *days):
    for number, ids in enumerate(days):
        (folder / f"staff-{START + timedelta(number):%Y-%m-%d}.csv").write_text(
            "".join(f"{id}\n" for id in ["id", *ids])
        )
    return folder


def events(*timed):
    lines = (
        {"rule": "staff", "at": (START + timedelta(hours=hours)).isoformat(), "type": kind, "id": id}
        for hours, kind, ids in timed
        for id in ids
    )
    return "".join(json.dumps(line) + "\n" for line in lines)


def test_each_way_is_scored_on_the_same_exports(tmp_path):
    stayers = ALL[2:]
    exports(tmp_path, ALL, stayers, stayers[10:], stayers, stayers[100:], stayers, [], *[stayers] * 3)
    (tmp_path / "README.md").write_text("No export.")
    report = simulate(tmp_path, "--count-guard", 150)
    assert table(report) == [(310, 308, 0, 0), (112, 110, 1, 0), (12, 10, 2, 0), (2, 0, 0, 0), (2, 0, 0, 0)]
    assert report["results"][3]["median_delay_s"] == 2 * 86_400 + 60
    assert report["suggestion"] == {"settings": {"max_count": 5}, "peak": 2, "incidents": 0}
    assert "Plain mirror 310 308 0 0" in " ".join(run(tmp_path).stdout.split())


@pytest.mark.parametrize(("days_away", "returned"), [(5, 1), (12, 0)])
def test_only_a_return_within_a_week_counts(tmp_path, days_away, returned):
    exports(tmp_path, ALL, *[ALL[1:]] * days_away, ALL)
    assert set(table(simulate(tmp_path))) == {(1, returned, 0, 0)}


def test_a_rule_gives_its_source_and_settings_and_flags_override_them(tmp_path):
    upper = [id.upper() for id in ALL]
    exports(tmp_path, ALL, upper, upper)
    config = tmp_path / "holdback.toml"
    config.write_text(
        '[rules.staff]\nmax_count = 7\n[rules.staff.source]\nkind = "file"\npath = "none.csv"\nfold_case = true'
    )
    folded = simulate(tmp_path, "--config", config)
    assert (table(folded)[3], folded["settings"]["max_count"]) == ((0, 0, 0, 0), 7)
    unfolded = simulate(tmp_path, "--config", config, "--no-fold-case", "--max-count", 9)
    assert (table(unfolded)[3], unfolded["settings"]["max_count"]) == ((0, 0, 1, 200), 9)
    assert unfolded["suggestion"]["incidents"] == 1


def test_checks_are_answered_from_the_latest_export(tmp_path):
    exports(tmp_path, ALL, ALL[1:])
    (tmp_path / "holdback.toml").write_text("[rules.staff]\nchecks = true")
    assert table(simulate(tmp_path))[3] == (0, 0, 0, 0)
    assert table(simulate(tmp_path, "--config", tmp_path / "holdback.toml"))[3] == (1, 0, 0, 0)


def test_exports_without_a_date_are_timed_by_their_files_and_a_bad_one_deletes_nothing(tmp_path):
    for day, (name, text) in enumerate([("z", "id\na\nb\n"), ("y", "login\na\n"), ("x", "id\na\n")]):
        (tmp_path / f"{name}.csv").write_text(text)
        os.utime(tmp_path / f"{name}.csv", ((START + timedelta(day)).timestamp(),) * 2)
    report = simulate(tmp_path)
    assert (report["first_at"], report["listings"], table(report)[0]) == ("2024-03-01T00:00:00Z", 2, (1, 0, 0, 0))
    assert "y.csv: row 1" in report["warnings"][0]


def test_the_suggested_limit_passes_ordinary_days_and_holds_the_accident():
    records = people(1000)
    days = [(24 * day, "deletion", records[20 * day : 20 * day + 20]) for day in range(1, 7)]
    history = events((0, "change", records), *days, (200, "deletion", records[200:]))
    report = simulate("-", "--max-count", 10, input=history)
    assert report["suggestion"] == {"settings": {"max_count": 40}, "peak": 20, "incidents": 1}
    assert table(report) == [(920, 0, 0, 0), *[(120, 0, 1, 800)] * 2, (120, 0, 7, 800), (120, 0, 1, 800)]


def test_a_fraction_is_suggested_when_the_present_one_would_hold_ordinary_days():
    report = simulate("-", input=events((0, "change", ALL), (1, "deletion", ALL[:30])))
    assert report["suggestion"]["settings"] == {"max_count": 60, "max_fraction": 0.3}
    assert table(report)[3:] == [(0, 0, 1, 30), (30, 0, 0, 0)]


def test_a_limit_that_lets_a_mistake_through_is_not_recommended(tmp_path):
    busy, wrong = ALL[48:], ALL[90:]
    exports(tmp_path, ALL, *[busy] * 10, *[wrong] * 4, *[busy] * 3)
    report = simulate(tmp_path)
    limit = report["trials"][-1]
    assert (limit["settings"]["max_fraction"], limit["result"]["returned"], limit["taken"]) == (0.48, 42, False)
    assert (table(report)[3:], report["toml"]) == ([(48, 0, 2, 0)] * 2, "[rules.NAME]\n")


def test_given_settings_that_do_worse_than_the_defaults_are_undone(tmp_path):
    exports(tmp_path, ALL, *[ALL[60:]] * 5, ALL)
    report = simulate(tmp_path, "--max-fraction", 0.5, "--deletion-delay", "5m")
    assert [row[1] for row in table(report)[3:]] == [60, 0]
    assert report["suggestion"]["settings"]["max_fraction"] == 0.1
    assert tomllib.loads(report["toml"])["rules"]["NAME"]["deletion_delay"] == "5m"


def test_an_early_hold_is_settled_and_hides_no_later_mistake(tmp_path):
    rest = ALL[100:]
    exports(tmp_path, ALL, *[rest] * 12, *[rest[3:]] * 4, rest)
    assert table(simulate(tmp_path))[2:4] == [(103, 3, 1, 0)] * 2


def test_the_graces_that_prevent_mistakes_are_recommended_and_the_toml_scores_as_promised(tmp_path):
    """One record comes back an hour after a grace of two days ends, and another is away twice."""
    exports(tmp_path, ALL, ALL[2:], ALL[1:2] + ALL[2:], ALL, *[[ALL[0], *ALL[2:]]] * 5, ALL)
    (tmp_path / "staff-2024-03-04.csv").rename(tmp_path / "staff-2024-03-04_01-00.csv")
    report = simulate(tmp_path)
    assert [row[1] for row in table(report)[3:]] == [2, 0]
    assert report["toml"] == '[rules.NAME]\ngrace = "54h"\nflap_grace = "174h"\nmax_count = 5\n'
    assert report["toml"] in run(tmp_path).stdout
    (tmp_path / "holdback.toml").write_text(report["toml"])
    assert table(simulate(tmp_path, "--config", tmp_path / "holdback.toml"))[3] == table(report)[4]


def test_a_column_that_was_blank_for_a_while_is_recommended_for_guarding(tmp_path):
    for day, blank in enumerate([0, 1, 150, 150, 1, 1], 1):
        rows = (f"{id},{'' if number < blank else 'e'},t\n" for number, id in enumerate(ALL))
        (tmp_path / f"2024-03-0{day}.csv").write_text(f"id,email,{'team' if day < 5 else 'unit'}\n" + "".join(rows))
    report = simulate(tmp_path)
    assert [(row["blanked"], row["refilled"]) for row in report["results"]] == [*[(150, 149)] * 4, (1, 0)]
    assert report["suggestion"]["settings"]["guard_fields"] == ["email"]
    assert simulate(tmp_path, "--guard-field", "email")["results"][3]["refilled"] == 0


def test_it_fails_if_no_export_can_be_read_whole(tmp_path):
    exports(tmp_path, [*ALL, "a,b"], [*ALL, "a,b"])
    result = run(tmp_path)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "none of the exports could be read whole" in result.stderr
    assert "row 202" in result.stderr


def test_a_truncate_with_a_table_deletes_only_that_tables_rows():
    lines = [{"type": "change", "id": id, "table": "a" if id in ALL[:3] else "b"} for id in ALL]
    history = "".join(json.dumps({"rule": "r", **line}) + "\n" for line in [*lines, {"type": "truncate", "table": "a"}])
    assert set(table(simulate("-", input=history))) == {(3, 0, 0, 0)}


def stormy_listings(seed, folder):
    """Churn, flapping, outages short and long, blanked values, junk and broken listings, as events and as files."""
    rng, rows, at, away = random.Random(seed), dict.fromkeys(people(60), "e"), START, {}
    for day in range(20):
        at += timedelta(hours=rng.choice([3, 24, 24, 50]))
        some = rng.sample(sorted(rows), min(len(rows), rng.choice([0, 1, 1, 3, 30]) if day else 0))
        away |= dict.fromkeys(some, day + rng.choice([1, 1, 2, 4, 99]))
        rows |= {f"n{day}-{number}": "e" for number in range(rng.choice([0, 1, 2, 2, 2, 70]) if day % 4 else 0)}
        rows |= dict.fromkeys(rng.sample(sorted(rows)[-40:], rng.choice([0, 1, 15])), rng.choice(["", "e", "e"]))
        records = [{"id": id, "data": {"email": email}} for id, email in rows.items() if away.get(id, 0) <= day]
        end = {"type": "listing.end", "count": len(records), "complete": rng.random() > 0.1}
        lines = [
            "id,email",
            *(f"{each['id']},{each['data']['email']}" for each in records),
            "" if end["complete"] else ",x",
        ]
        (folder / f"{at:%Y%m%dT%H%M%S}.csv").write_text("\n".join(lines) + "\n")
        for event in (
            {"type": "listing.start", "watermark": str(day)},
            {"type": "listing.page", "records": records},
            end,
        ):
            yield json.dumps({"rule": "r", "listing": str(day), "at": at.isoformat(), **event}) + "\n"


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_listings_that_are_cut_short_score_as_the_whole_ones_do(seed, tmp_path, monkeypatch):
    history = "".join(stormy_listings(seed, tmp_path))
    short = simulate("-", input=history)
    assert simulate(tmp_path)["trials"] == short["trials"]
    monkeypatch.setattr(Script, "is_short", property(lambda _: False, lambda *_: None), raising=False)
    assert simulate("-", input=history) == short
    assert short["results"][3]["holds"]


def test_an_event_file_may_hold_commands_bad_lines_and_other_rules():
    history = events((0, "change", ALL), (1, "deletion", ALL[:50])) + (
        "not json\n"
        '{"type": "change", "rule": "other", "id": "x", "at": "2024-03-02T00:00:00Z"}\n'
        '{"type": "release", "rule": "staff", "actor": "ops", "stop_id": 1, "count": 50}\n'
    )
    assert "choose one with --rule" in run("-", input=history).stderr
    report = simulate("-", "--rule", "staff", input=history)
    assert (table(report)[3], report["results"][3]["median_delay_s"]) == ((50, 0, 1, 0), 23 * 3600)
    assert report["warnings"][0].startswith("line 251:")


def test_deletions_of_unseen_records_ask_for_the_size_of_the_target():
    history = events((0, "deletion", ALL[:20]))
    assert "--assume-known" in simulate("-", input=history)["warnings"][0]
    report = simulate("-", "--assume-known", 1000, input=history)
    assert (set(table(report)), report["warnings"]) == ({(20, 0, 0, 0)}, [])


def test_a_debezium_topic_is_replayed(brokers, prefix, tmp_path):
    from confluent_kafka import Producer
    from confluent_kafka.admin import AdminClient, NewTopic

    admin, topic = AdminClient({"bootstrap.servers": brokers}), f"{prefix}.shop.staff"
    admin.create_topics([NewTopic(topic, 1)])[topic].result()
    producer = Producer({"bootstrap.servers": brokers})
    for op, count in (("r", 100), ("d", 60)):
        for id in range(count):
            key, side = json.dumps({"id": id}), "after" if op == "r" else "before"
            value = {"op": op, "before": None, "after": None, side: {"id": id}, "source": {"table": "staff"}}
            producer.produce(topic, json.dumps(value), key)
            if op == "d":
                producer.produce(topic, None, key)
    assert producer.flush(60) == 0
    config = tmp_path / "holdback.toml"
    config.write_text(f'[kafka]\nbrokers = "{brokers}"\n[rules.staff.debezium]\nfrom = "raw"\nto = "{topic}"')
    for arguments in (["--topic", topic, "--brokers", brokers], ["--config", config]):
        assert table(simulate(*arguments))[::3] == [(60, 0, 0, 0), (0, 0, 1, 60)]
    assert "has no topic" in run("--topic", f"{topic}.typo", "--brokers", brokers).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give PATH, --topic"),
        (["--topic", "t"], "needs --brokers"),
        (["."], "holds no export"),
        (["-"], "holds no record"),
        (["-", "--id", "x"], "only to a folder"),
        (["-", "--grace", "1h"], "at least twice refresh"),
        (["-", "--window", "soon"], "such as 90s"),
    ],
)
def test_a_mistake_is_explained(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(*arguments)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("20240130T171924Z", "2024-01-30T17:19:24Z"),
        ("staff_2024-01-30", "2024-01-30T00:00:00Z"),
        ("staff 2024.01.30 17.19", "2024-01-30T17:19:00Z"),
        ("v2-20240130171924", "2024-01-30T17:19:24Z"),
        ("2024-01-30T17-19-24+0100", "2024-01-30T16:19:24Z"),
        ("2024-01-30_2", "2024-01-30T00:00:00Z"),
        ("2024-01-30_9999", "2024-01-30T00:00:00Z"),
        ("dump-1706635164", "2024-01-30T17:19:24Z"),
        ("order-20249999", None),
        ("staff", None),
    ],
)
def test_a_time_is_found_in_a_name(name, time):
    assert time_in_name(name) == (time and datetime.fromisoformat(time))
