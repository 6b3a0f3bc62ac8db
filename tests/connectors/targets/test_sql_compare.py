from tests.support.sql_tables import Table


def test_each_fault_is_named_and_nothing_else(database):
    database.run("CREATE TABLE staff (id text PRIMARY KEY, name text, pay real, other text, deleted_at timestamp)")
    table = Table(database, columns=["name", "pay", "other"])
    ids = ["sound", "lost", "edited", "cased", "hidden", "back", "gone", "bare", "unfit", "nul"]
    records = {id: {"name": "Ada", "pay": "5"} for id in ids}
    table.write(records)
    table.write({"gone": "withdrawn"})
    database.run(
        "UPDATE staff SET other = 'not ours'",
        "DELETE FROM staff WHERE id = 'lost'",
        "UPDATE staff SET pay = NULL WHERE id IN ('edited', 'bare')",
        "UPDATE staff SET name = 'ADA' WHERE id = 'cased'",
        "UPDATE staff SET deleted_at = '2020-01-01' WHERE id = 'hidden'",
    )
    records |= dict.fromkeys(["back", "gone", "never"], "withdrawn")
    records |= {"bare": None, "unfit": {"pay": "much"}, "nul": {"name": "\0"}, "no\0row": None}
    assert table.compare(records) == {
        **dict.fromkeys(["lost", "no\0row"], "missing"),
        **dict.fromkeys(["edited", "cased", "unfit", "nul"], "differing"),
        "hidden": "wrongly_deleted",
        "back": "wrongly_live",
    }


def test_json_differs_only_in_what_it_means(database):
    database.run(
        "CREATE TABLE staff (id text PRIMARY KEY, data text, active boolean)",
        """INSERT INTO staff VALUES ('a', '{"y": 2, "x": 1}', true), ('b', '{"x": 2}', true), ('c', '{"x', true), """
        "('d', NULL, true), ('e', NULL, false)",
    )
    table = Table(database, active_column="active")
    assert table.compare({id: {"x": 1, "y": 2} for id in "abcd"}) == dict.fromkeys("bcd", "differing")
    assert table.live_ids() == list("abcd")


def test_a_page_may_have_more_values_than_one_statement_takes(sqlite):
    sqlite.run("CREATE TABLE staff (id integer PRIMARY KEY, n integer, deleted_at text)")
    table, records = Table(sqlite, columns=["n"]), {str(n): {"n": n} for n in range(2500)}
    table.write(records)
    assert table.compare(records | {"2499": {"n": 0}}) == {"2499": "differing"}
