"""The obvious way to send mail from RQ: build it, connect, send, hang up."""

import smtplib
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.policy import compat32

from benchmarks.work import plain_mail

SENDER = "office@example.org"


def build(number):
    to, subject, text, html = plain_mail(number)
    message = MIMEMultipart("alternative", _subparts=[MIMEText(text), MIMEText(html, "html")])
    message["From"], message["To"], message["Subject"] = SENDER, to, subject
    return to, message.as_bytes(policy=compat32.clone(linesep="\r\n"))


def send(port, number):
    with smtplib.SMTP("127.0.0.1", port, local_hostname="worker") as client:
        client.sendmail(SENDER, *build(number))
