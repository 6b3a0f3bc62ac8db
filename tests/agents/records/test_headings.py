import pytest

from tests.support.records import ids

OLD, NEW = {"name": "n", "team": "t"}, {"name": "n", "department": "t"}


def tree(data):
    return {name: tree(value) if isinstance(value, dict) else {} for name, value in data.items()}


def export(rig, *pages, complete=True, only=None, **start):
    """Each page is its records' data by id, and states the fields so far, as a built-in source does."""
    outcomes, seen = rig.start(**start), {}
    which = {"listing": rig.rule().listing.name}
    for page in pages:
        for data in page.values():
            seen |= tree(data)
        records = [{"id": id, "data": data} for id, data in page.items()]
        outcomes += rig.send(
            {"type": "listing.page", **which, "records": records, "fields": {"seen": seen, "only": only}}
        )
    end = {"count": sum(map(len, pages)), "complete": complete, "fields": {"seen": seen, "only": only}}
    outcomes += rig.send({"type": "listing.end", **which, **end})
    assert list(rig.tables().put_aside.scan("r")) == []
    return outcomes


def each(data, *bounds):
    return dict.fromkeys(ids(*bounds or [8]), data)


def sent(outcomes):
    return {outcome["id"]: outcome["data"] for outcome in outcomes.of("created", "updated")}


@pytest.mark.parametrize("complete", [True, False])
def test_the_values_stay_and_the_warning_stands_until_the_field_is_back(rig, complete):
    export(rig, each(OLD))
    outcomes = export(rig, each(NEW), complete=complete)
    assert (sent(outcomes), outcomes.one("alert")["sample"]) == (each(OLD | NEW), ["team"])
    assert export(rig, each(NEW)).types == ["listing.accepted"]
    export(rig, {}, complete=False)
    assert list(rig.rule().missing_fields) == ["team"]
    assert sent(export(rig, each(OLD | NEW | {"team": ""}))) == each(OLD | NEW | {"team": ""})
    assert rig.rule().warnings == {}


def test_mending_the_export_drops_the_names_that_stood_in_for_the_field(rig):
    for data in (OLD, NEW, {"name": "n", "unit": "t"}):
        export(rig, each(data))
    assert list(rig.rule().missing_fields) == ["team", "department"]
    assert (sent(export(rig, each(OLD))), rig.rule().warnings) == (each(OLD), {})


def test_a_field_inside_an_object_stays_too(rig):
    export(rig, each({"about": OLD}))
    outcomes = export(rig, each({"about": NEW}))
    assert (sent(outcomes), outcomes.one("alert")["sample"]) == (each({"about": OLD | NEW}), ["about.team"])


def test_a_field_that_a_later_page_has_is_not_missing(rig):
    export(rig, each(OLD, 9))
    outcomes = export(rig, each({"name": "m"}), each(OLD, 8, 9))
    assert (sent(outcomes), outcomes.of("alert")) == (each({"name": "m"}), [])


@pytest.mark.parametrize(("holders", "stays"), [(5, False), (6, True)])
def test_a_field_that_only_a_few_records_had_is_optional(rig, holders, stays):
    export(rig, each({"name": "n"}, 20) | each(OLD, holders))
    outcomes = export(rig, each({"name": "n"}, 20))
    assert (sent(outcomes), bool(outcomes.of("alert"))) == ({} if stays else each({"name": "n"}, holders), stays)


@pytest.mark.parametrize(("data", "only"), [({"Name": "n", "TEAM": "u"}, None), ({"name": "n"}, ["name"])])
def test_a_field_that_is_respelled_or_left_out_on_purpose_is_not_kept(rig, data, only):
    export(rig, each(OLD))
    outcomes = export(rig, each(data), only=only)
    assert (sent(outcomes), outcomes.of("alert")) == (each(data), [])


def test_what_an_adoption_read_from_the_target_is_not_kept(rig):
    export(rig, each(OLD), adopt=True)
    assert sent(export(rig, each(NEW))) == each(NEW)


def test_kept_values_never_take_a_record_past_the_limit_on_data(rig):
    export(rig, {"a": {"old": "x" * 200_000}})
    assert export(rig, {"a": {"new": "x" * 200_000}}).types == ["alert", "listing.accepted"]


def test_fields_that_are_not_a_tree_of_names_are_rejected(rig):
    rig.start()
    (rejection,) = rig.send(
        {"type": "listing.page", "listing": "L1", "records": [], "fields": {"seen": {"a": {"b": 1}}}}
    )
    assert "fields.seen: each name must have an object" in rejection["message"]
