"""What is amiss with a rule's listings, each with its remedy. All of it is unescaped text."""

import json
from datetime import timedelta

from ...schemas.rule_outcomes import Alert, Finding
from ...schemas.rule_states import ListingWarning
from ..sources.ids import options_that_join
from ..text import clip, counted, rule_command, span

_LONGEST_QUOTE = 80


def word_warning(rule: str, warning: ListingWarning | Alert) -> tuple[str, str]:
    """A headline, and a few sentences."""
    records, examples = counted(warning.count, "record"), ", ".join(map(_quoted, warning.sample))
    reset = f"`{rule_command('rule reset-versions', rule)}`"
    match warning.kind:
        case "export_old" | "export_stale":
            return _age(warning)
        case "ids_respelled":
            return "ids have been respelled", _respelled(warning)
        case "fields_missing":
            one, more = warning.count == 1, warning.count - len(warning.sample)
            return (
                f"the export has lost {'a field' if one else 'fields'}",
                f"The export no longer has the {'field' if one else 'fields'} {examples}"
                f"{f' and {more:,} more' if more else ''}, so the stored values stay and are not being updated. "
                "Mend the export, or accept the change, which blanks them, by setting "
                f"dropped_fields = {json.dumps(warning.sample, ensure_ascii=False)} in the source.",
            )
        case "listed_but_withdrawn":
            return (
                "listed records stay withdrawn",
                f"The export lists {records} with a lower version than before, such as {examples}, and that undoes "
                f"no deletion. If the export is right, run {reset}, and the next listing restores what it has.",
            )
        case "versions_lower":
            return (
                "listed changes are being ignored",
                f"The export has other data for {records}, such as {examples}, but with a lower version than before, "
                f"so it is ignored. If the export is right, run {reset}, and the next listing is applied.",
            )
    raise ValueError(warning.kind)


def unmatched_guard_sentence(name: str) -> str:
    return (
        f"guard_fields names {_quoted(name)}, but none of the records that were examined has such a top-level field. "
        "If it is misspelt, it guards nothing."
    )


def respelled_sentence(finding: Finding) -> str:
    held, listed = map(_quoted, finding.respelled_sample)
    verb = "is" if finding.respelled == 1 else "are"
    return f"{finding.respelled:,} of them {verb} still listed in another spelling, as {held} is in {listed}."


def _respelled(warning: ListingWarning | Alert) -> str:
    old, new = warning.sample
    keeping, joining = options_that_join(old, new)
    how = "case" if old.lower() == new.lower() else "their spelling"
    return (
        f"{warning.count:,} of the {warning.limit or 0:,} missing ids match new ids but for {how}, as {_quoted(old)} "
        f"does {_quoted(new)}, so the target now has both. To keep the old ids, mend the export"
        f"{f' or set {keeping} in the source' if keeping else ''}. To keep the new ones, let the old be withdrawn"
        f"{f', and set {joining} in the source so that both spellings are one id' if joining and not keeping else ''}."
    )


def _age(warning: ListingWarning | Alert) -> tuple[str, str]:
    age, limit = (span(timedelta(seconds=seconds or 0)) for seconds in (warning.count, warning.limit))
    bound = f"max_age is {limit}" if warning.kind == "export_stale" else f"three refresh intervals are {limit}"
    if not warning.sample:
        return "no export has come", f"No listing has been accepted for {age}, and {bound}."
    return (
        f"the export is {age} old",
        f"The newest export that was read whole dates from {warning.sample[0]}. That is {age} old, and {bound}, so "
        "the target may be stale. Check that the export is still being made and read.",
    )


def _quoted(text: str) -> str:
    return repr(clip(text, _LONGEST_QUOTE))
