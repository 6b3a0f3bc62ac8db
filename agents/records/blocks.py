"""Ids that support has blocked. Each is kept as a digest, which outlasts its record and does not spell it out."""

from hashlib import blake2b

from . import withdrawals
from .rule_context import RuleContext
from .state import RecordTables, Row, Rule


def key(rule: str, record_id: str) -> tuple[str, str]:
    return rule, blake2b(f"{rule}\0{record_id}".encode(), digest_size=16).hexdigest()


def find(tables: RecordTables, rule: Rule, record_id: str) -> int | None:
    """If the id is blocked, the number that its row has or had, by which a listing counts it."""
    return tables.blocks.get(key(rule.name, record_id)) if rule.blocked else None


def block(ctx: RuleContext, record_id: str, row: Row) -> None:
    if find(ctx, ctx.rule, record_id) is None:
        ctx.blocks.put(key(ctx.name, record_id), row.number)
        ctx.rule.blocked += 1
        ctx.count_effect("blocked")
    if row.withdrawal:
        withdrawal = ctx.withdrawals[ctx.name, row.withdrawal]
        withdrawals.settle_candidate(ctx, withdrawal, restored=False)
        withdrawal.blocked = True
        ctx.withdrawals.put((ctx.name, row.withdrawal), withdrawal)


def unblock(ctx: RuleContext, record_id: str) -> bool:
    if find(ctx, ctx.rule, record_id) is None:
        return False
    ctx.blocks.delete(key(ctx.name, record_id))
    ctx.rule.blocked -= 1
    ctx.count_effect("unblocked")
    return True
