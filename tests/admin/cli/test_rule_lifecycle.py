from click.testing import CliRunner

from holdback.admin.cli.main import main
from tests.support.shops import export, live, template


def test_with_no_worker_a_rule_is_added_synced_verified_and_deleted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "holdback.toml").write_text(template(tmp_path))
    export(tmp_path, "42", "abc")

    def run(line, code=0):
        done = CliRunner().invoke(main, [*line.split(), "--config", str(file), "--data", "ledger"])
        assert done.exit_code == code, done.output
        return done.output

    assert "none was added from a template" in run("sync c42", 2)
    assert not (tmp_path / "ledger").exists()
    assert "is not VARIABLE=VALUE" in run("rule add c42 --template shop 42", 2)
    run("rule add c42 --template shop customer=42")
    run("sync c42")
    assert live(tmp_path) == {"42": "abc"}
    assert "the table is as the ledger says" in run("target verify c42")

    file.write_text(template(tmp_path).replace("0-9a-zA-Z", "a-z"))
    assert "does not fit its template: the value of customer must match" in run("sync c42", 2)
    assert "3 live records" in run("rule delete c42", 2)
    run("rule delete c42 --yes")
    assert "has no rule 'c42'" in run("sync c42", 2)
    assert live(tmp_path) == {"42": "abc"}
