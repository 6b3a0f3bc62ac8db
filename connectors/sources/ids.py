"""One spelling for the ids that a source spells in several ways."""

import json
import re
import unicodedata
import uuid
from collections.abc import Callable, Collection
from decimal import Context, Decimal
from itertools import combinations, compress, product

from .config import Normalization

_QUOTED = re.compile(r"=?\"(.*)\"|['\u2019`](.*?)'?", re.DOTALL)
_GUID = re.compile(r"(?:urn:uuid:)?[{(]?((?:[0-9a-f]-?){32})[})]?", re.IGNORECASE)
_WHOLE = re.compile(r"[-+]?(?:\d+(?:\.0{1,2})?|\d{1,3}([ ,.'\u2019])(?:\d{2,3}\1)*\d{3}(?:\.0{1,2})?)", re.ASCII)
_SCIENTIFIC = re.compile(r"[-+]?\d(?:\.\d+)?[eE]\+?\d\d?", re.ASCII)
_EXACT_DIGITS = 11


def _unicode(text: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFKC", text) if unicodedata.category(char) != "Cf")


def _quotes(text: str) -> str:
    found = _QUOTED.fullmatch(text)
    return (found[1] or found[2] or "") if found else text


def _guid(text: str) -> str:
    found = _GUID.fullmatch(text)
    return str(uuid.UUID(found[1])) if found else text


def _number(text: str) -> str:
    """A spreadsheet writes a longer number in scientific notation by dropping digits, so that is left as it is."""
    if _SCIENTIFIC.fullmatch(text):
        number = Context(prec=len(text)).normalize(Decimal(text))
        is_exact = number.adjusted() < max(_EXACT_DIGITS, len(number.as_tuple().digits))
        return f"{number:f}" if is_exact else text
    if not _WHOLE.fullmatch(spaced := " ".join(text.split())):
        return text
    digits = re.sub(r"\.0{1,2}$|\D", "", spaced).lstrip("0")
    return ("-" if text.startswith("-") else "") + digits if digits else "0"


_STEPS: dict[Normalization, Callable[[str], str]] = {
    "unicode": _unicode,
    "quotes": _quotes,
    "spaces": lambda text: "".join(text.split()),
    "dashes": lambda text: re.sub(r"[-\u2010-\u2015]", "", text),
    "guid": _guid,
    "number": _number,
}


def normalized(part: str, ways: Collection[Normalization], width: int | None = None) -> str:
    """One field of an id. With `width`, a number is padded with zeros."""
    for way, step in _STEPS.items():
        if way in ways:
            part = step(part).strip()
    return part.zfill(width) if width and part.isascii() and part.isdigit() else part


def options_that_join(old: str, new: str) -> tuple[str | None, str | None]:
    """The fewest source options, in TOML, under which `new` is read as `old`; and under which both are read alike."""
    widths = [None, *(len(part) for part in old.split("|") if part.startswith("0") and part.isdigit())]
    keeping = joining = None
    for size in range(3):
        for ways, width, folds in product(combinations(_STEPS, size), widths, (False, True)):
            read = ("|".join(normalized(part, ways, width) for part in each.split("|")) for each in (old, new))
            old_read, new_read = (each.lower() if folds else each for each in read)
            if old_read == new_read:
                options = [f"normalize_id = {json.dumps(ways)}", f"pad_id = {width}", "fold_case = true"]
                text = " and ".join(compress(options, (ways, width, folds)))
                keeping, joining = keeping or (text if old_read == old else None), joining or text
    return keeping, joining
