"""Plain-text mail over SMTP."""

import smtplib
import socket
import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from email.charset import Charset
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate
from itertools import repeat
from typing import Any

from ..text import one_line
from .addresses import parse_address
from .config import SmtpSection
from .deadline import Deadline
from .failures import SendError
from .smtp_replies import refusal

_ENCODED_WORD_CHARS = 66
_SUBJECT_CHARS = 250
_POLICY = SMTP.clone(cte_type="7bit", refold_source="none")


class _Session(smtplib.SMTP):
    def __init__(self, own_name: str, deadline: Deadline) -> None:
        super().__init__(local_hostname=own_name)
        self._deadline = deadline

    def data(self, msg: Any) -> tuple[int, bytes]:
        self._deadline.check()
        return super().data(msg)


class Mailer:
    """Opens a connection for each message. Safe to share between threads."""

    def __init__(self, config: SmtpSection) -> None:
        self._config = config
        self._from = parse_address(config.sender)
        self._tls = ssl.create_default_context(cafile=config.ca_file)
        self._own_name = socket.getfqdn()

    def message_id(self, id: str) -> str:
        return f"<{id}@{self._from.domain}>"

    def send(
        self,
        id: str,
        to: Sequence[Address],
        subject: str,
        text: str,
        deadline: Deadline,
        *,
        follows: str | None = None,
        only: Sequence[str] | None = None,
    ) -> dict[str, SendError]:
        """Returns the addresses that were refused while others were taken.

        `follows` is an earlier Message-ID. With `only`, the mail names all of `to` and goes to these alone.
        """
        international = not all(address.addr_spec.isascii() for address in (self._from, *to))
        message = EmailMessage(_POLICY.clone(utf8=international))
        message.set_raw("From", _mailbox(self._from))
        message.set_raw("To", ",\n ".join(map(_mailbox, to)))
        message.set_raw("Subject", _header_text(one_line(subject, _SUBJECT_CHARS)))
        message["Date"] = formatdate(usegmt=True)
        message.set_raw("Message-ID", self.message_id(id))
        message["Auto-Submitted"] = "auto-generated"
        if follows is not None:
            message.set_raw("In-Reply-To", follows)
            message.set_raw("References", follows)
        message.set_content(text, cte="quoted-printable")
        recipients = only or [address.addr_spec for address in to]
        try:
            return self._submit(message.as_bytes(), recipients, international, deadline)
        except OSError as error:
            raise deadline.timed_out() if deadline.passed else self._failure(error, deadline) from None

    def _submit(
        self, message: bytes, recipients: Sequence[str], international: bool, deadline: Deadline
    ) -> dict[str, SendError]:
        config = self._config
        # Given a host, the constructor would connect outside the deadline. `starttls` checks the certificate
        # against `_host`, which nothing else sets.
        session = _Session(self._own_name, deadline)
        session._host = config.host  # type: ignore[attr-defined]
        with closing(session), deadline.watching():
            session.sock = deadline.connect(config.host, config.effective_port)
            if config.security == "tls":
                session.sock = self._tls.wrap_socket(session.sock, server_hostname=config.host)
            code, greeting = session.getreply()
            if code != 220:
                raise smtplib.SMTPConnectError(code, greeting)
            if config.security == "starttls":
                session.starttls(context=self._tls)
            session.ehlo_or_helo_if_needed()
            if config.username is not None and config.password is not None:
                session.login(config.username.get_secret_value(), config.password.get_secret_value())
            if international and not session.has_extn("smtputf8"):
                raise SendError("the mail server takes only addresses in ASCII", permanent=True)
            refused = session.sendmail(self._from.addr_spec, recipients, message, ["SMTPUTF8"] if international else [])
            with suppress(OSError):
                session.quit()
        return {address: refusal(*reply) for address, reply in refused.items()}

    def _failure(self, error: OSError, deadline: Deadline) -> SendError:
        if isinstance(error, smtplib.SMTPRecipientsRefused):
            return min((refusal(*reply) for reply in error.recipients.values()), key=lambda each: each.permanent)
        if isinstance(error, smtplib.SMTPAuthenticationError):
            return SendError(f"SMTP {error.smtp_code}: the mail server refused the username and password")
        if isinstance(error, smtplib.SMTPResponseException):
            return refusal(error.smtp_code, error.smtp_error, of_this_mail=isinstance(error, smtplib.SMTPDataError))
        cause = f"no mail session with {self._config.host}: {one_line(str(error))}"
        return SendError(cause, maybe_sent=deadline.has_left)


def _mailbox(address: Address) -> str:
    """`email` drops a long name's quotes as it folds the line, and a comma in the name would then add an address."""
    name = _header_text(address.display_name)
    return str(address) if name == address.display_name else f"{name}\n <{address.addr_spec}>"


def _header_text(text: str) -> str:
    """Encoded here, because `email` would decode text that looks like an encoded word, which can hold line breaks."""
    if text.isascii() and "=?" not in text:
        return text
    return "\n ".join(filter(None, Charset("utf-8").header_encode_lines(text, repeat(_ENCODED_WORD_CHARS))))
