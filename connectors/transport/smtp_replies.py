"""What a mail server's refusal of a recipient or a message means for another attempt.

A 5xx there may really be about the sender, its quota or its right to relay, all of which can be put right while the
mail waits. The enhanced status code (RFC 3463) says which.
"""

import re

from ..text import one_line
from .failures import SendError

_ENHANCED_CODE = re.compile(r"[45]\.\d{1,3}\.\d{1,3}\b")
_AUTHENTICATION_REQUIRED = 530
_UNDEFINED = "5.0.0"
_ABOUT_THIS_MAIL = re.compile(
    r"""5\.(
        1\.(1|2|3|4|6|10)  # The address is unknown, malformed, ambiguous or gone, or its domain takes no mail.
      | 2\.(1|3|4)         # The mailbox is disabled, takes nothing so long, or is a broken list.
      | 3\.4               # The message is too big.
      | 4\.(1|4|6)         # There is no route to the address. Exchange says 5.4.1 of one that it does not know.
      | 6\.\d+             # The content cannot be carried.
      | 7\.(2|17|18)       # The list is closed, or the address has changed hands. 5.7.1 may blame either side.
    )""",
    re.VERBOSE,
)
_DAILY_QUOTA = "5.4.5"
"""As Gmail uses it."""
_QUOTA_WAIT_S = 3600


def refusal(code: int, reply: bytes | str, *, of_this_mail: bool = True) -> SendError:
    """`of_this_mail` is false for an answer to anything but RCPT or DATA."""
    text = one_line(reply.decode(errors="replace") if isinstance(reply, bytes) else reply)
    status = found[0] if (found := _ENHANCED_CODE.match(text)) else _UNDEFINED
    final = of_this_mail and code >= 500 and code != _AUTHENTICATION_REQUIRED
    return SendError(
        f"SMTP {code} {text}",
        permanent=final and (status == _UNDEFINED or _ABOUT_THIS_MAIL.fullmatch(status) is not None),
        retry_after_s=_QUOTA_WAIT_S if status == _DAILY_QUOTA else None,
    )
