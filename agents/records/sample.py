"""A uniform sample of the records in the target, against which a hold's records are compared.

It is the ids whose hash begins with `Rule.sample_bits` zero bits, so most records cost it no write.
"""

from zlib import crc32

from ..context import Work
from .jobs import Resample
from .rule_context import RuleContext

_HASH_BITS = 32
_LEAST_BITS = 3
_MOST_SAMPLED = 2000


def add(ctx: RuleContext, record_id: str) -> None:
    """Call once the record is counted in `known`."""
    rule = ctx.rule
    if rule.known == 1:
        rule.sample_bits = _LEAST_BITS
    if rule.sample_bits is None:
        return
    if rule.known >> rule.sample_bits > _MOST_SAMPLED:
        rule.sample_bits += 1
        for key, _ in ctx.sample.scan(ctx.name, after=(ctx.name, 1 << (_HASH_BITS - rule.sample_bits), "")):
            ctx.sample.delete(key)
    if sampled := _key(ctx.name, record_id, rule.sample_bits):
        ctx.sample.put(sampled, True)


def remove(ctx: RuleContext, record_id: str) -> None:
    if ctx.rule.sample_bits is not None and (key := _key(ctx.name, record_id, ctx.rule.sample_bits)):
        ctx.sample.delete(key)


def renew_if_thin(ctx: RuleContext) -> None:
    """A rule has no sample if it was stored before there were any, and too small a one if it has shrunk."""
    bits, wanted = ctx.rule.sample_bits, max(_LEAST_BITS, (ctx.rule.known // _MOST_SAMPLED).bit_length())
    if bits is None or bits > wanted + 1:
        ctx.start(Resample(ctx.name, wanted))


def resample(ctx: RuleContext, job: Resample) -> Work:
    """Until it ends, the table has more of the early ids than of the others, so it is not to be read."""
    ctx.rule.sample_bits = None
    for (_, job.after), row in ctx.rows.scan(ctx.name, after=(ctx.name, job.after)):
        if row.in_target and (key := _key(ctx.name, job.after, job.bits)):
            ctx.sample.put(key, True)
        yield
    ctx.rule.sample_bits = job.bits


def _key(rule: str, record_id: str, bits: int) -> tuple[str, int, str] | None:
    """None unless the id is sampled. The multiplier spreads the checksums of ids that count up."""
    hashed = crc32(record_id.encode()) * 0x9E3779B1 & 0xFFFFFFFF
    return None if hashed >> (_HASH_BITS - bits) else (rule, hashed, record_id)
