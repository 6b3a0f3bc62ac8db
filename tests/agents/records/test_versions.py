from tests.support.records import ids


def export(version, name="same"):
    return [{"id": id, "version": version, "data": {"name": name}} for id in ids(3)]


def warnings(rig):
    rig.wait("1s")
    return {each["kind"]: each["sample"] for each in rig.states[-1].get("warnings", ())}


def test_a_listed_record_that_stays_withdrawn_is_reported_until_versions_are_reset(rig):
    rig.listing(export(5))
    rig.delete("000", version=6)
    rig.wait("1h")
    alert = rig.listing(export(1)).one("alert")
    assert (alert["kind"], alert["count"], alert["sample"]) == ("listed_but_withdrawn", 1, ["000"])
    assert rig.listing(export(1, "other")).types == ["listing.accepted"]
    assert warnings(rig) == {"listed_but_withdrawn": ["000"], "versions_lower": ["001", "002"]}
    rig.command("reset_versions")
    rig.listing([], complete=False)
    assert rig.listing(export(1, "other")).types == ["restored", "updated", "updated", "listing.accepted"]
    assert warnings(rig) == {}
    assert rig.listing(export(2, "later")).ids("updated") == ids(3)
    assert rig.listing(export(1)).ids("updated") == []


def test_an_export_from_before_the_deletion_is_not_reported(rig):
    rig.listing(export(5))
    rig.wait("1h")
    rig.delete("000", version=6)
    rig.wait("1h")
    assert rig.listing(export(5), as_of=rig.ago("90m")).types == ["listing.accepted"]


def test_a_rule_without_listings_has_no_versions_to_reset(full):
    assert full.command("reset_versions").one("refused")["reason"] == "no_listings"
