import stat
import time

import pytest
from pydantic import ValidationError

from holdback.admin.config.tokens import TokenConfig
from holdback.admin.web.access import Access, Caller, read_local_token
from holdback.admin.web.access.credentials import SESSION_S
from holdback.admin.web.problems import Problem
from holdback.schemas.topics import Topic
from holdback.tables.errors import StateError
from tests.support.api import ROLES, token, tokens


def refused(check, *arguments):
    with pytest.raises(Problem) as caught:
        check(*arguments)
    return caught.value.status == 401


@pytest.fixture
def now(monkeypatch):
    seconds = [1000.0]
    monkeypatch.setattr(time, "time", lambda: seconds[0])
    return seconds


def test_a_token_names_its_caller():
    access = Access(tokens())
    assert access.by_token(token("shop")) == Caller("shop", "producer", ("shop-*",), ("acme",))
    assert all(refused(access.by_token, wrong) for wrong in ("", token("ana")[:-1], token("ana") + "0", "é\udc80"))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"token": "hunter2"}, "at least 16"),
        ({"token": "hunter2 and some more words"}, "without spaces"),
        ({"role": "producer"}, "needs rules or tenants"),
        ({"role": "viewer", "tenants": ["a"]}, "leave out tenants"),
        ({"role": "admin"}, "support"),
    ],
)
def test_a_mistaken_token_is_explained_without_being_shown(fields, cause):
    with pytest.raises(ValidationError, match=cause) as caught:
        TokenConfig(**{"token": "hunter2" * 3, "role": "support"} | fields)
    assert "hunter2" not in str(caught.value)


def test_a_token_from_the_environment_may_end_in_a_newline(monkeypatch):
    monkeypatch.setenv("ANA", token("ana") + "\n")
    assert Access({"ana": TokenConfig(token="${ANA}", role="support")}).by_token(token("ana")).name == "ana"


def test_two_callers_cannot_share_a_token():
    with pytest.raises(ValueError, match="ana and bo have the same token"):
        Access({"ana": tokens()["ana"], "bo": tokens()["ana"]})


@pytest.mark.parametrize(
    ("name", "allowed"),
    [("ana", [1, 1, 1, 1, 1]), ("wall", [0, 0, 0, 0, 0]), ("shop", [1, 0, 0, 1, 0])],
)
def test_what_each_role_may_send(name, allowed):
    caller = Access(tokens()).by_token(token(name))
    records, notices = Topic.RECORDS, Topic.NOTICES
    asked = [
        (records, "shop-eu"),
        (records, "shop"),
        (Topic.COMMANDS, "shop-eu"),
        (notices, "acme"),
        (notices, "acme2"),
    ]
    assert [caller.may_send(*each) for each in asked] == allowed


def test_a_session_works_on_any_worker_until_it_expires_or_its_token_changes(now):
    first, second = Access(tokens()), Access(tokens())
    session = first.new_session(first.by_token(token("wall")))
    assert second.by_session(session).name == "wall"
    assert second.csrf_token(session) == first.csrf_token(session)
    assert token("wall") not in session

    changed = tokens() | {"wall": TokenConfig(token=token("other"), role="viewer")}
    assert refused(Access(changed).by_session, session)
    assert refused(Access({"ana": tokens()["ana"]}).by_session, session)
    for age_s in (-60, SESSION_S - 1):  # It is negative on a worker whose clock is behind.
        now[0] = 1000 + age_s
        assert second.by_session(session).name == "wall"
    now[0] = 1000 + SESSION_S
    assert refused(second.by_session, session)


def test_an_altered_session_is_refused():
    access = Access(tokens())
    session = access.new_session(access.by_token(token("wall")))
    name, nonce, signed_at, signature = session.split(".")
    renamed, postdated = f"ana.{nonce}.{signed_at}.{signature}", f"{name}.{nonce}.f{signed_at[1:]}.{signature}"
    for altered in (renamed, postdated, session[:-1], "ana", "ana.", "", "é.é.é.é", "ana.é.é.é"):
        assert refused(access.by_session, altered)


def test_a_name_with_dots_and_accents_has_sessions_too():
    access = Access({"zoë.b; x@example.org": tokens()["ana"]})
    session = access.new_session(access.by_token(token("ana")))
    assert session.isascii() and access.by_session(session).name == "zoë.b; x@example.org"


def test_a_signature_is_good_for_one_query_with_the_rights_that_the_owner_knows():
    sender, owner = Access(tokens()), Access(tokens(ROLES | {"ana": {"role": "viewer"}}))
    ana = sender.by_token(token("ana"))
    signature = sender.sign_query(ana, b"query")
    assert owner.by_signed_query(signature, b"query").role == "viewer"
    assert refused(owner.by_signed_query, signature, b"another query")
    assert refused(owner.by_session, signature)
    assert refused(owner.by_signed_query, sender.new_session(ana), b"query")


def test_queries_and_answers_are_signed_as_the_released_version_signs_them(now, monkeypatch):
    released = "ana.1300.b043613526b3f47b.959a201ec5a2d9369e7ef04b63a0e275504aba40df3d3577566ecb4aa7962951"
    monkeypatch.setattr("secrets.token_hex", lambda _: "b043613526b3f47b")
    access = Access(tokens())
    ana = access.by_signed_query(released, b"query")
    assert access.sign_query(ana, b"query") == released
    answer = "632a61b0c3fe18e6e9c22001e0691cef936b134ca80142244ec6c9028a8e5fdb"
    assert access.sign_answer(ana, released, 200, b"answer") == answer
    now[0] = 1300
    assert refused(access.by_signed_query, released, b"query")


def test_with_no_tokens_one_is_made_and_kept_privately(tmp_path):
    access = Access.open({}, tmp_path / "data")
    made = read_local_token(tmp_path / "data")
    assert access.generated and access.by_token(made).is_support
    assert access.sign_in_link("http://127.0.0.1:1/") == f"http://127.0.0.1:1/signin?token={made}"
    assert [(file.name, stat.S_IMODE(file.stat().st_mode)) for file in (tmp_path / "data").iterdir()] == [
        ("token", 0o600)
    ]
    assert Access.open({}, tmp_path / "data").by_token(made).name == "local"

    configured = Access.open(tokens(), tmp_path / "data")
    assert refused(configured.by_token, made) and configured.sign_in_link("http://127.0.0.1:1") is None


def test_an_emptied_token_file_lets_nobody_in(tmp_path):
    (tmp_path / "token").write_text("\n")
    with pytest.raises(StateError, match="delete it"):
        Access.open({}, tmp_path)


def test_workers_without_tokens_trust_each_other_only_under_one_user(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    first, second = Access.open({}, tmp_path / "1"), Access.open({}, tmp_path / "2")
    signature = first.sign_query(first.by_token(read_local_token(tmp_path / "1")), b"query")
    assert second.by_signed_query(signature, b"query").is_support
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    assert refused(second.by_signed_query, signature, b"query")


def test_a_worker_that_cannot_keep_the_shared_key_says_what_to_do(tmp_path, monkeypatch):
    access = Access.open({}, tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "token"))
    with pytest.raises(Problem, match=r"configure \[tokens\]"):
        access.sign_query(Caller("local", "support"), b"query")
    assert refused(access.by_signed_query, "local.1.2.3", b"query")
