"""Mail by SMTP."""

import re
import smtplib
import ssl
from base64 import b64encode
from collections.abc import Sequence
from email import policy
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from typing import Annotated

from pydantic import AfterValidator, Field

from queueworker.errors import QueueworkerError
from ..plugin import Message, Notifier, endpoints
from ..plugin.fields import Required, Some, Text

Header = Annotated[Required, AfterValidator(lambda text: " ".join(text.split()))]

_TLS_PORT = 465


class _Session(smtplib.SMTP):
    def rcpt(self, recip: str, options: Sequence[str] = ()) -> tuple[int, bytes]:
        """smtplib would send to the others, and they would get the mail again with every retry."""
        code, reply = super().rcpt(recip, options)
        if code not in (250, 251):
            raise _refusal(f"the recipient {recip}, so nobody got the mail", code, reply)
        return code, reply

    def log_in(self, identity: str, user: str, password: str) -> None:
        """smtplib's own login can send neither an identity nor anything but ASCII."""
        offered = self.esmtp_features.get("auth", "").upper().split()
        if "LOGIN" in offered and "PLAIN" not in offered:
            mechanism, answers = "LOGIN", [user, password]
        else:
            mechanism, answers = "PLAIN", [f"{identity}\0{user}\0{password}"]
        code, reply = self.docmd("AUTH", mechanism)
        while code == 334 and answers:
            code, reply = self.docmd(b64encode(answers.pop(0).encode()).decode())
        if code not in (235, 503):  # The second means that no login is needed.
            raise _refusal(f"the {mechanism} login of {user}", code, reply)


class _TlsSession(_Session, smtplib.SMTP_SSL):
    pass


def _refusal(what: str, code: int, reply: bytes) -> QueueworkerError:
    return QueueworkerError(f"the mail server refused {what}: {code} {reply.decode(errors='replace')[:200]}")


def _loses_an_address(text: str) -> bool:
    """Of `a@x; b@x` the mail library keeps the first, without a word."""
    try:
        parsed = {each.addr_spec for each in policy.default.header_factory("To", text).addresses}
    except Exception:  # Its parser fails in many ways on what is no address.
        return True
    written = re.findall(r"[^\s<>,;:@]+@[^\s<>,;]*", re.sub(r'".*?"|\(.*?\)', " ", text))
    return not parsed.issuperset(written)


class Mail(Notifier):
    address: Required
    sender: Header = Field(alias="from")
    to: Some[Header]
    subject: Header
    implicit_tls: bool | None = None
    auth: bool = False
    user: Text = ""
    password: Text = ""
    identity: Text = ""

    def warnings(self) -> list[str]:
        return endpoints.doomed(self._fault())

    def send(self, message: Message) -> None:
        if fault := self._fault():
            raise QueueworkerError(fault)
        mail = EmailMessage()
        mail["From"], mail["To"], mail["Subject"] = self.sender, ",".join(self.to), self.subject
        mail["Date"], mail["Message-ID"] = formatdate(), make_msgid(domain="queueworker")
        mail.set_content(message.text, cte="quoted-printable")
        endpoints.call(self.address, lambda: self._submit(mail))

    @property
    def starts_with_tls(self) -> bool:
        return self._server()[1] == _TLS_PORT if self.implicit_tls is None else self.implicit_tls

    def _fault(self) -> str | None:
        if not (re.fullmatch(r"[^\s/@]+:[0-9]{1,5}", self.address) and 0 < self._server()[1] < 1 << 16):
            return "address is not HOST:PORT, like smtp.example.com:587"
        unclear = next(filter(_loses_an_address, (self.sender, *self.to)), None)
        return unclear and f'"{unclear}" is not one mail address, like ops@example.com'

    def _server(self) -> tuple[str, int]:
        host, _, port = self.address.rpartition(":")
        return host.strip("[]"), int(port)

    def _submit(self, mail: EmailMessage) -> None:
        (host, port), tls = self._server(), ssl.create_default_context()
        with (
            _TlsSession(host, port, "localhost", timeout=endpoints.TIMEOUT, context=tls)
            if self.starts_with_tls
            else _Session(host, port, "localhost", endpoints.TIMEOUT)
        ) as smtp:
            smtp.ehlo_or_helo_if_needed()
            if not self.starts_with_tls and smtp.has_extn("starttls"):
                smtp.starttls(context=tls)
                smtp.ehlo()
            if self.auth:
                if not isinstance(smtp.sock, ssl.SSLSocket) and host not in ("localhost", "127.0.0.1", "::1"):
                    raise QueueworkerError(f"{self.address} offers no STARTTLS, so the password was not sent")
                smtp.log_in(self.identity, self.user, self.password)
            smtp.send_message(mail)
