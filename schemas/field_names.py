"""How the name of a field is matched when it is spelled in another way."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache


@lru_cache(maxsize=4096)
def field_name(heading: str) -> str:
    """One spelling for headings that differ in case and spacing: `Domain Name` is `domain_name`."""
    return "_".join(unicodedata.normalize("NFC", heading).replace("\ufeff", "").lower().split())


@lru_cache(maxsize=4096)
def loose_name(name: str) -> str:
    """One spelling for names that differ in word breaks too: `userId` and `User ID` are `userid`."""
    return re.sub(r"(?<=[^-_])[-_]+(?=[^-_])", "", field_name(name))


def match(name: str, among: Collection[str]) -> str | None:
    """The one that is spelled as `name` is, or else that differs from it only in case and word breaks."""
    if name in among:
        return name
    for spell in (field_name, loose_name):
        wanted = spell(name)
        if (other := next((other for other in among if spell(other) == wanted), None)) is not None:
            return other
    return None
