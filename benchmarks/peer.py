"""django-post_office sending the benchmark's mail. It runs as a process of its own, and prints when it began."""

import json
import logging
import sys
import tempfile
import time
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.management import call_command

from benchmarks.work import plain_mail


def configure(database_url, port, threads, batch):
    url = urlsplit(database_url)
    database = {"NAME": url.path[1:], "USER": url.username, "HOST": url.hostname, "PORT": url.port}
    settings.configure(
        INSTALLED_APPS=["post_office"],
        DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **database}},
        TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
        USE_TZ=True,
        EMAIL_HOST="127.0.0.1",
        EMAIL_PORT=port,
        POST_OFFICE={"BATCH_SIZE": batch, "THREADS_PER_PROCESS": threads},
    )
    django.setup()
    logging.disable(logging.INFO)
    call_command("migrate", verbosity=0)


def main(database_url, port, count, processes, threads, batch):
    configure(database_url, port, threads, batch)
    from post_office import mail

    mails = [
        {"recipients": [to], "sender": "office@example.org", "subject": subject, "message": text, "html_message": html}
        for to, subject, text, html in map(plain_mail, range(count))
    ]
    with tempfile.TemporaryDirectory() as folder:
        began = time.time()
        mail.send_many(mails)
        mail.send_queued_mail_until_done(f"{folder}/lock", processes)
    print(began)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
