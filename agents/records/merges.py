"""Folding a duplicate into the record that survives it."""

from typing import Any

from . import emitter, marks, waiting
from .rule_context import RuleContext
from .state import Row


def merge(ctx: RuleContext, survivor_id: str, duplicate_id: str) -> None:
    row = ctx.row(duplicate_id)
    if row.marked:
        marks.drop(ctx, duplicate_id, row)
    waiting.drop_blanking(ctx, row)
    if row.waiting:
        waiting.remove(ctx, row, "replaced")
    row.merged_into = survivor_id
    emitter.leave_target(ctx, duplicate_id, row, "merged")
    emitter.send(ctx, duplicate_id, row, "merged", describe(ctx, row))


def describe(ctx: RuleContext, row: Row) -> dict[str, Any]:
    survivor = ctx.find(row.merged_into or "")
    return {
        "survivor": row.merged_into,
        "remote_id": row.remote_id,
        "survivor_remote_id": survivor.remote_id if survivor else None,
    }
