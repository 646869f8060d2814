"""A program that calls the API with a token."""

import secrets

from tests.support.cases import case
from tests.support.records import booking, notices_to, user
from tests.support.web import Client
from webapp.accounts import api_tokens
from webapp.accounts.models import Role
from webapp.db import db
from webapp.records.users import role_named


class Caller:
    def __init__(self, office, role="admin"):
        """The role is a role's name, or some permissions."""
        role = role_named(role) if isinstance(role, str) else Role(name=secrets.token_hex(4), permissions=list(role))
        self.role, self.secret, self.client = role, api_tokens.create("crm", role, "a test"), Client(office.app)
        self.headers = {"Authorization": f"Bearer {self.secret}"}
        db.session.commit()

    def open(self, method, path, query=None, **options):
        return self.client.open(f"/api/v1{path}", method=method, query_string=query, headers=self.headers, **options)

    def get(self, path, **query):
        return self.open("GET", path, query)

    def post(self, path, data=None, **query):
        return self.open("POST", path, query, data=data)

    def apply(self, *records, **query):
        return self.open("POST", "/records", query, json=records)

    def listed(self, **query):
        answer = self.get("/notifications", **query)
        assert answer.status_code == 200, answer.text
        return answer.json["notifications"]


def some_of_everything(office):
    """Mail that is sent, failed, scheduled and internal to a case."""
    office.settings(bcc_emails=["archive@example.org"])
    office.apply(*booking(), *notices_to("tempfail"), user(), case(client="zoe", staff=["ines"]))
    office.tick()
