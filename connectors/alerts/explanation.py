"""A hold's explanation in plain sentences, for alerts, the panel and the CLI. All of it is unescaped text."""

from contextlib import suppress

import msgspec

from ...agents.records.views.explanation import Explanation
from ...agents.records.views.traits import Trait
from ..text import clip

_TRAITS_IN_BRIEF = 2


def value_text(json: str) -> str:
    """Text loses its quotes, unless it could then be taken for a number, a null or other text."""
    if not json.startswith('"'):
        return json
    text = msgspec.json.decode(json, type=str)
    with suppress(msgspec.DecodeError):
        msgspec.json.decode(text, type=msgspec.Raw)
        return json
    return text if text and text == text.strip() and text.isprintable() else json


def field_is(name: str, json: str) -> str:
    return f"{name} is {'missing or null' if json == 'null' else value_text(json)}"


def condition(trait: Trait) -> str:
    """Such as "category is Garden"."""
    subject = "the id" if trait.field is None else clip(trait.field, 80)
    if trait.value is not None:
        return field_is(subject, trait.value)
    low, high = (
        bound and clip(str(msgspec.json.decode(bound)) if bound[0] == '"' else bound, 80)
        for bound in (trait.low, trait.high)
    )
    if low and high:
        return f"{subject} is between {low} and {high}"
    return f"{subject} is at least {low}" if low else f"{subject} is at most {high}"


def trait_sentence(trait: Trait, of: Explanation) -> str:
    held = f"{trait.held:,} of {of.held_examined:,}"
    if of.held_examined < of.held:
        held += f" sampled from the {of.held:,} held"
    others = f"the other {of.staying:,}"
    if of.staying_examined < of.staying:
        others = f"{of.staying_examined:,} sampled from {others}"
    return f"{condition(trait)} in {held}, and in {trait.staying:,} of {others}."


def in_brief(explanation: Explanation) -> str:
    sentences = [trait_sentence(trait, explanation) for trait in explanation.traits[:_TRAITS_IN_BRIEF]]
    return f"What the held records have in common: {' Also, '.join(sentences)}"
