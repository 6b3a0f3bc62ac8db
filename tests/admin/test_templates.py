import json

import httpx
import pytest
import sqlalchemy as sa

from holdback.admin.config import load_config
from holdback.admin.errors import ConfigError
from holdback.connectors.sources.listing import open_source

HTTP, SCIM = 'kind = "http", url = "https://shop.test/all"', 'kind = "scim", url = "https://id.test/v2"'
TAP, TABLE = 'kind = "singer", stream = "s"', 'kind = "sql", url = "sqlite:///shop.db"'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "secret-{{c}}")

    def load(connector, pattern="(?s).+"):
        (tmp_path / "holdback.toml").write_text(f"[templates.shop]\nvariables.c = '{pattern}'\n{connector}")
        return load_config(tmp_path / "holdback.toml")

    return load


@pytest.mark.parametrize(
    ("connector", "cause"),
    [
        ('source = {kind = "http", url = "https://{{c}}.shop.test/"}', "source.url: .* after the host"),
        ('source = {kind = "http", url = "https://shop.test{{c}}"}', "source.url: .* after the host"),
        ('source = {kind = "http", url = "${KEY}{{c}}"}', "source.url: .* after the host"),
        ('source = {HTTP, token = "{{c}}"}', "source.token: a variable cannot stand here"),
        ('source = {HTTP, headers = {Host = "{{c}}"}}', "source.headers.Host: .* the host"),
        ('source = {HTTP, headers = {"{{c}}" = "x"}}', "source.headers: .* name of a key"),
        ('source = {HTTP, headers = {Key = "${KEY_{{c}}}"}}', "source.headers.Key: .* environment variable"),
        ('source = {SCIM, filter = "a eq \\"b\\" or c eq {{c}}"}', "source.filter: .* between double quotes"),
        ("source = {TABLE, query = \"SELECT 1 WHERE c = '{{c}}'\"}", "source.query: .* parameters"),
        ('source = {kind = "sql", url = "postgresql://db/{{c}}", query = "q"}', "source.url: .* SQLite"),
        ('source = {kind = "file", path = "~u{{c}}/x.csv"}', "source.path: .* home folder"),
        ('source = {kind = "file", path = "/{{c}}/x.csv"}', "source.path: a fixed folder must come first"),
        ('source = {kind = "file", path = "{{d}}.csv"}', "source.path: the variable d is not declared"),
        ('source = {kind = "file", path = "{{c}}.csv", shete = "x"}', "source.shete: .* did you mean sheet"),
        ('source = {TAP, command = ["tap-{{c}}"]}', "source.command.0: .* long option"),
        ('source = {TAP, command = ["sh", "-c", "{{c}}"]}', "source.command.2: .* long option"),
        ('source = {TAP, command = ["su", "--command", "tap {{c}}"]}', "source.command.2: .* long option"),
        ('target = {TABLE, table = "{{c}}"}', "target.table: fixed text"),
        ('target = {TABLE, table = "t", columns = ["{{c}}"]}', "target.columns.0: a variable cannot stand here"),
        ('target = {TABLE, table = "t"}', "target: every rule would write to the same rows"),
        ('target = {kind = "webhook", url = "https://h/", secret = "{{c}}"}', "target.secret: a variable cannot"),
        ("variables.d = 'a)|(b'", "variables.d: must be a regular expression"),
        ("debezium = {}", "debezium: a template cannot"),
    ],
)
def test_a_variable_that_could_not_be_kept_a_value_is_refused_at_load(load, connector, cause):
    for name, text in (("HTTP", HTTP), ("SCIM", SCIM), ("TAP", TAP), ("TABLE", TABLE)):
        connector = connector.replace(name, text)
    with pytest.raises(ConfigError, match=rf"templates\.shop\.{cause}"):
        load(connector)


@pytest.mark.parametrize(
    ("connector", "values"),
    [
        ('source = {kind = "file", path = "in/{{c}}"}', ["../x", "..", "/etc", "a\\b", "*", "a?", "[a]", "~", "a\0"]),
        ('source = {kind = "http", url = "https://h/a/{{c}}/b"}', ["..", ".", "a\r\nHost: b"]),
        (f'source = {{{HTTP}, headers = {{Cookie = "c={{{{c}}}}"}}}}', ["a\nB: c", "a; admin=1", "${KEY}", "é"]),
        (f'source = {{{TAP}, command = ["tap", "--shop", "{{{{c}}}}"]}}', ["--state", "a b", "$(x)", "../a", "a;b"]),
        (f'target = {{{TABLE}, table = "t_{{{{c}}}}"}}', ["a.b", "A", 'a"', "a" * 62]),
        ('target = {kind = "sql", url = "sqlite:///db/{{c}}.db", table = "t"}', ["../a", "a?mode=ro", "a%2Fb"]),
    ],
)
def test_a_value_that_would_be_more_than_a_value_is_refused_whatever_the_pattern(load, connector, values):
    config = load(connector)
    config.from_template("shop", {"c": "42"})
    for value in values:
        with pytest.raises(ValueError, match=r"the value of c|longer than 63"):
            config.from_template("shop", {"c": value})


@pytest.mark.parametrize(
    ("values", "cause"),
    [({}, "c needs a value"), ({"c": "4", "d": "2"}, "no variable 'd'"), ({"c": "4x"}, "must match")],
)
def test_the_values_are_those_declared_and_match_whole(load, values, cause):
    with pytest.raises(ValueError, match=cause):
        load("", "[0-9]+|a").from_template("shop", values)


def test_a_pattern_that_would_backtrack_for_ever_refuses_at_once(load):
    with pytest.raises(ValueError, match="must match"):
        load("", "(a+)+b").from_template("shop", {"c": "a" * 500})


def test_a_value_in_a_url_or_a_filter_is_quoted_and_only_the_files_own_text_reads_the_environment(load):
    value = '@other.test/../?a=b&c#${KEY}{id}" or x pr \\'
    keys = 'url = "https://id.test/{{c}}/v2?key=${KEY}&c={{ c }}", filter = \'org eq "{{c}}"\''
    source = load(f'source = {{kind = "scim", {keys}}}').from_template("shop", {"c": value}).source
    url = httpx.URL(source.url.get_secret_value())
    assert (url.host, url.raw_path.count(b"/"), dict(url.params)) == ("id.test", 2, {"key": "secret-{{c}}", "c": value})
    assert json.loads(source.filter.removeprefix("org eq ")) == value


@pytest.mark.parametrize("database", ["sqlite", "postgres_url"])
def test_a_value_is_bound_in_a_query(load, tmp_path, request, database):
    url = f"sqlite:///{tmp_path}/shop.db" if database == "sqlite" else request.getfixturevalue(database)
    quoting = "x' OR '1'='1"
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("CREATE TABLE items (id text, shop text, number integer)")
        insert = sa.text("INSERT INTO items VALUES (:id, :shop, 7)")
        connection.execute(insert, [{"id": "a", "shop": "42"}, {"id": "b", "shop": quoting}])
    config = load(f"""[templates.shop.source]
        kind = "sql"
        url = "{url}"
        query = "SELECT id FROM items WHERE shop = :shop AND number = :number AND id LIKE '%'"
        check_query = "SELECT id FROM items WHERE shop = :shop AND id = :id"
        parameters = {{ shop = "{{{{c}}}}", number = "7" }}""")
    sources = [open_source(config.from_template("shop", {"c": value}).source, "r") for value in ("42", quoting)]
    for source, answers in zip(sources, (["present", "absent"], ["absent", "present"]), strict=True):
        list(reading := source.read())
        assert (reading.summary.count, reading.summary.problems) == (1, [])
        assert [each.answer for each in source.check_all([{"id": "a"}, {"id": "b"}]).results] == answers
    assert sources[0].predicate != sources[1].predicate
