"""From nothing to a session that is ready for mail: connect, greet, TLS, log in."""

import smtplib
import socket
import ssl
from base64 import b64encode
from time import monotonic
from typing import Any

from webapp.transports.base import Cause, ConnectFailed, Disposition, Result
from webapp.transports.oauth import NoToken
from webapp.transports.smtp.replies import account_cause
from webapp.transports.smtp.server import MailServer, Tls
from webapp.transports.smtp.wire import Garbled, Reply, Wire, printable

LONGEST_COMMAND = 510  # RFC 5321 4.5.3.1.4, less the line end.


class _Stop(Exception):
    def __init__(self, detail: str, cause: Cause) -> None:
        super().__init__(detail)
        self.cause = cause


class Handshake(smtplib.SMTP):
    wire: Wire
    reply: Reply

    def __init__(self, server: MailServer) -> None:
        # With no name given, smtplib asks DNS for one. The real one is set once connected.
        super().__init__(local_hostname="localhost", timeout=server.timeouts.connect)
        self.server = server
        self.secrets = [server.password]

    def run(self) -> None:
        started = monotonic()
        try:
            self._greet()
            self._secure()
            self._log_in()
            self.wire.patience = self.server.timeouts.command
        except (OSError, _Stop, NoToken) as error:
            self.close()
            detail, cause = self._explain(error)
            raise ConnectFailed(
                Result(Disposition.ACCOUNT, self._scrub(detail), cause, monotonic() - started)
            ) from None

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        sock = socket.create_connection((host, port), timeout)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.wire = Wire(self._wrapped(sock) if self.server.tls is Tls.IMPLICIT else sock, timeout)
        return self.wire.sock

    def _wrapped(self, sock: socket.socket) -> ssl.SSLSocket:
        sock.settimeout(self.timeout)
        return self.server.tls_context.wrap_socket(sock, server_hostname=self.server.host)

    def send(self, s: Any) -> None:
        """smtplib's own needs a socket that blocks. It is only ever given commands, as text."""
        self.wire.write(s.encode("ascii"))

    def getreply(self) -> tuple[int, bytes]:
        """Unlike smtplib's own, this bounds the whole reply and keeps it as it came."""
        self.reply = self.wire.read(self.server.timeouts.connect)
        return self.reply.code, "\n".join(line[4:] for line in self.reply.text.split("\n")).encode()

    def _require(self, code: int, otherwise: Cause) -> None:
        if self.reply.code != code:
            raise _Stop(self.reply.text, account_cause(self.reply, otherwise))

    def _greet(self) -> None:
        self.connect(self.server.host, self.server.port)
        self._require(220, Cause.UNREACHABLE)
        address = self.wire.sock.getsockname()[0]
        self.local_hostname = self.server.helo or (f"[IPv6:{address}]" if ":" in address else f"[{address}]")
        if self.ehlo()[0] in (500, 502):
            self.helo()
        self._require(250, Cause.UNREACHABLE)

    def _secure(self) -> None:
        tls, offered = self.server.tls, self.has_extn("starttls")
        if tls is Tls.REQUIRED and not offered:
            raise _Stop(f"{self.server.label} does not offer STARTTLS, so no login and no mail was sent.", Cause.TLS)
        if not offered or tls in (Tls.IMPLICIT, Tls.OFF):
            return
        if self.docmd("STARTTLS")[0] != 220:
            raise _Stop(f"STARTTLS was refused: {self.reply.text}", Cause.TLS)
        # Whatever came before TLS is forgotten (RFC 3207 4.2): unread bytes here, and the extensions by `ehlo`.
        self.sock = self._wrapped(self.wire.sock)
        self.wire = Wire(self.sock, self.timeout)
        self.ehlo()
        self._require(250, Cause.UNREACHABLE)

    def _log_in(self) -> None:
        """smtplib's login takes only ASCII, and repeats a wrong password with each mechanism."""
        user, password, tokens = self.server.user, self.server.password, self.server.tokens
        if not user:
            return
        offered = self.esmtp_features.get("auth", "").upper().split()
        if tokens and "XOAUTH2" in offered:
            token = None
            for _ in range(2):
                token = tokens.token(self.server.timeouts.connect, instead_of=token)
                self.secrets.append(token)
                self._authenticate("XOAUTH2", f"user={user}\1auth=Bearer {token}\1\1")
                if self.reply.code != 535:
                    break
        elif password and "PLAIN" in offered:
            self._authenticate("PLAIN", f"\0{user}\0{password}")
        elif password and "LOGIN" in offered:
            self._authenticate("LOGIN", user, password)
        else:
            wanted, has = "XOAUTH2" if tokens else "PLAIN or LOGIN", " ".join(offered) or "no login"
            raise _Stop(f"Logging in needs {wanted}, and {self.server.label} offers {has}.", Cause.LOGIN)
        self._require(235, Cause.LOGIN)

    def _authenticate(self, mechanism: str, *answers: str) -> None:
        lines = [b64encode(answer.encode(errors="surrogateescape")).decode() for answer in answers]
        self.secrets += lines
        command = f"AUTH {mechanism}"
        if len(lines) == 1 and len(command) + len(lines[0]) < LONGEST_COMMAND:
            command += " " + lines.pop()
        self.docmd(command)
        for line in (*lines, ""):  # XOAUTH2 gives its error as one more challenge, and wants an empty line back.
            if self.reply.code == 334:
                self.docmd(line)

    def _explain(self, error: Exception) -> tuple[str, Cause]:
        label = self.server.label
        if isinstance(error, _Stop | NoToken):
            return str(error), error.cause
        if isinstance(error, ssl.SSLCertVerificationError):
            advice = "For a private CA, add ?ca=/path/to/ca.pem to SMTP_URL."
            return f"The certificate of {label} is not trusted: {error.verify_message.rstrip('.')}. {advice}", Cause.TLS
        advice = "Port 465 usually takes smtps://, and ports 587 and 25 take smtp://."
        if isinstance(error, ssl.SSLError):
            return f"TLS with {label} failed: {error}. {advice}", Cause.TLS
        silent = isinstance(error, TimeoutError | Garbled) and hasattr(self, "wire") and not hasattr(self, "reply")
        return f"Cannot reach {label}: {error}. {advice if silent else ''}".strip(), Cause.UNREACHABLE

    def _scrub(self, detail: str) -> str:
        """A server may quote what it was sent."""
        secrets = self.secrets + (self.server.tokens.secrets if self.server.tokens else [])
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            detail = detail.replace(secret, "[hidden]")
        return printable(detail.encode(errors="replace"))
