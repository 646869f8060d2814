"""Reports as a receiving server would write them."""

from webapp.inbound import bounces


def _report(part, message_id):
    return (
        "From MAILER-DAEMON Thu Apr  1 08:00:00 2027\nContent-Type: multipart/report; boundary=b\n\n"
        f"--b\nContent-Type: text/plain\n\nSorry.\n--b\nContent-Type: {part}\n"
        f"--b\nContent-Type: text/rfc822-headers\n\nMessage-ID: {message_id}\n\n--b--\n"
    ).encode()


def bounce(message_id, to="zoe@example.org", reply="550 5.1.1 No such user", action="failed"):
    fields = f"Final-Recipient: rfc822; {to}\nAction: {action}\nStatus: {reply.split()[1]}\n"
    part = f"message/delivery-status\n\nReporting-MTA: dns; mx.example.org\n\n{fields}Diagnostic-Code: smtp; {reply}\n"
    return _report(part, message_id)


def complaint(message_id, to="zoe@example.org"):
    named = f"Original-Rcpt-To: {to}\n" if to else ""
    return _report(f"message/feedback-report\n\nFeedback-Type: abuse\n{named}", message_id)


def bounce_back(entry, reply="552 5.2.2 Mailbox full"):
    """Records a bounce of this entry of History."""
    return bounces.accept(bounce(entry["message_id"], entry["to"], reply))
