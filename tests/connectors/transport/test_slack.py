import html

import pytest

from holdback.connectors.transport.config import SlackSection
from holdback.connectors.transport.deadline import Deadline
from holdback.connectors.transport.failures import SendError
from holdback.connectors.transport.slack import Slack
from tests.support.providers import Reply, SlackServer


@pytest.fixture
def server():
    with SlackServer() as server:
        yield server


@pytest.fixture
def slack(server):
    return Slack(SlackSection(**server.settings()))


def test_a_direct_message_is_edited_in_the_conversation_that_slack_chose(server, slack):
    slack.update(slack.post("U1", "First", Deadline(30)), "Second", Deadline(30))
    assert server.shown() == ["Second"]
    assert server.requests[1].json["channel"] == "D1"


def test_mentions_and_markup_stay_text(server, slack):
    text = "<!channel> <@U1> <http://example.com|click> @here *bold* & :smile:"
    slack.update(slack.post("#ops", text, Deadline(30)), text, Deadline(30))
    for request in server.requests:
        assert b"<" not in request.body
        assert (request.json["parse"], request.json["link_names"]) == ("none", False)
        [block] = request.json["blocks"]
        assert block["text"] == {"type": "plain_text", "text": html.escape(text), "emoji": False}
    assert server.requests[0].json["mrkdwn"] is False


def shown(server):
    [message] = server.messages.values()
    return "".join(html.unescape(block["text"]["text"]) for block in message["blocks"])


@pytest.mark.parametrize("text", ["x", "word " * 2200, *("x" * lead + "&<&" * 800 for lead in range(6))], ids=len)
def test_wording_that_fits_arrives_whole_with_no_entity_split(server, slack, text):
    slack.update(slack.post("C1", text, Deadline(30)), text, Deadline(30))
    assert shown(server) == text


@pytest.mark.parametrize(("piece", "least_kept"), [("word ", 11_000), ("&<&", 2400), ('"\n', 5500), ("語", 3700)])
def test_the_longest_wording_is_cut_to_fit_and_says_so(server, slack, piece, least_kept):
    text = piece * (16_384 // len(piece.encode()))
    slack.update(slack.post("C1", text, Deadline(30)), text, Deadline(30))
    kept, mark = shown(server)[:-1], shown(server)[-1]
    assert (text.startswith(kept), len(kept) >= least_kept, mark, len(server.requests)) == (True, True, "…", 2)


def test_a_message_that_slack_still_finds_too_long_is_cut_again_and_keeps_its_link(server, slack):
    server.max_blocks_chars = 6000
    slack.post("C1", "word " * 3000, Deadline(30), link="http://panel.example")
    assert shown(server).endswith("…<http://panel.example|Open in Holdback>")


@pytest.mark.parametrize(
    ("reply", "permanent", "wait_s"),
    [
        (Reply(body={"ok": False, "error": "channel_not_found"}), True, None),
        (Reply(body={"ok": False, "error": "invalid_auth"}), False, None),
        (Reply(body={"ok": False, "error": "internal_error"}), False, None),
        (Reply(body={"ok": False, "error": "ratelimited"}), False, 30),
        (Reply(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": "4"}), False, 4),
        (Reply(body=b"<html>\xff"), False, None),
    ],
)
def test_a_200_can_be_a_failure(server, slack, reply, permanent, wait_s):
    server.respond = lambda request: reply
    with pytest.raises(SendError) as raised:
        slack.post("C1", "Hello", Deadline(30))
    assert (raised.value.permanent, raised.value.retry_after_s) == (permanent, wait_s)
