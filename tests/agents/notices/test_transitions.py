from pathlib import Path
from typing import get_args

import pytest

from holdback.agents.notices import transitions, views

MANUAL = (Path(__file__).parents[3] / "docs" / "notices.md").read_text()


def diagram(table):
    edges = {}
    for (state, step), following in table.items():
        edges.setdefault(f"{'[*]' if state == 'new' else state} --> {following}", []).append(step)
    lines = [f"    {edge}: {', '.join(steps)}" for edge, steps in edges.items()]
    return "\n".join(["```mermaid", "stateDiagram-v2", *lines, "```"])


@pytest.mark.parametrize("table", [transitions.REQUEST, transitions.DELIVERY], ids=["request", "delivery"])
def test_the_manuals_diagram_is_the_table(table):
    assert diagram(table) in MANUAL, f"docs/notices.md should hold:\n{diagram(table)}"


def test_the_manual_explains_every_reason_why_nobody_was_told():
    assert [reason for reason in get_args(views.Untold) if f"| `{reason}` |" not in MANUAL] == []
