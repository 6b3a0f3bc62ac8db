"""Mail addresses, checked before they reach a header or an SMTP command."""

import re
from email.headerregistry import Address

from ..text import one_line

_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]+"
_MAILBOX = re.compile(rf"(?P<user>{_ATOM}(?:\.{_ATOM})*)@(?P<domain>[\w-]+(?:\.[\w-]+)*)")
_NAMED = re.compile(r"(?P<name>[^<>\r\n]*)<(?P<mailbox>[^<>]*)>")


def parse_address(text: str) -> Address:
    """Exactly one mailbox, with or without a name. A list is refused, so that nobody is added to a message."""
    named = _NAMED.fullmatch(text.strip())
    mailbox = _MAILBOX.fullmatch(named["mailbox"] if named else text.strip())
    # A mail parser would decode an encoded word, even here, into some other address.
    if mailbox is None or "=?" in mailbox["user"]:
        raise ValueError("must be one e-mail address, such as ops@example.com or Ops <ops@example.com>")
    try:
        domain = mailbox["domain"].encode("idna").decode()
    except UnicodeError:
        raise ValueError("must be an e-mail address whose domain is a valid host name") from None
    name = one_line(named["name"]).strip('"') if named else ""
    return Address(name, mailbox["user"], domain)
