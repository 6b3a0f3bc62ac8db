import shlex

import pytest

from holdback.admin.cli.hold import hold
from holdback.connectors.text import rule_command


@pytest.mark.parametrize("rule", ["shop", "my shop's", "-shop", "--stop"])
def test_a_printed_command_names_its_rule_when_pasted(rule):
    words = shlex.split(rule_command("hold keep", rule, "--stop", 3))
    assert words[:3] == ["holdback", "hold", "keep"]
    parsed = hold.commands["keep"].make_context("keep", words[3:]).params
    assert (parsed["rule"], parsed["stop_id"]) == (rule, 3)
