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


@pytest.mark.parametrize("lead", range(6))
def test_the_longest_wording_arrives_whole_with_no_entity_split(server, slack, lead):
    text = "x" * lead + "&<&" * 5400
    slack.update(slack.post("C1", text, Deadline(30)), text, Deadline(30))
    [message] = server.messages.values()
    assert "".join(html.unescape(block["text"]["text"]) for block in message["blocks"]) == text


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
