import pytest

from tests.support.records import booking, edit, event, notice, person, registration, user
from webapp.accounts.models import User
from webapp.accounts.permissions import PERMISSIONS, Actor
from webapp.errors import Forbidden, UserError


@pytest.mark.parametrize(
    ("record", "allowed"),
    [
        ({"type": "settings", "site_name": "Town"}, {"settings"}),
        (edit("sender", "courses", email="courses@example.org"), {"settings"}),
        (user(), {"users"}),
        (person("ann"), {"events", "cases"}),
        (notice(), {"events", "cases"}),
        (event("talk"), {"events"}),
        (edit("venue", "hall", name="Hall"), {"events"}),
        (edit("definition", "7d", amount=8), {"events"}),
        (registration(status="waiting"), {"events"}),
    ],
)
def test_each_type_needs_its_own_permission(office, record, allowed):
    office.apply(*booking())
    with pytest.raises(Forbidden, match=min(allowed)):
        office.apply(record, actor=Actor("Ines", frozenset(PERMISSIONS) - allowed))
    reports = [office.apply(record, actor=Actor("Ines", frozenset({permission}))) for permission in allowed]
    assert sum(report.new + report.changed for report in reports) == 1


def test_one_forbidden_record_refuses_the_whole_input(office):
    with pytest.raises(Forbidden, match="record 4: this needs the users permission"):
        office.apply(*booking(), user(), actor=Actor("Ines", frozenset({"events"})))
    assert office.history() == []


@pytest.mark.parametrize("removal", [{"active": False}, {"role": "staff"}])
def test_the_last_active_admin_stays(office, removal):
    office.apply(user(role="admin"), user("omar", role="admin", active=False))
    with pytest.raises(UserError, match=f"{min(removal)}: this is the last active admin"):
        office.apply(edit("user", "ines", **removal))
    with pytest.raises(UserError, match=r"record 3: .*last active admin"):
        office.apply(
            edit("user", "omar", active=True), edit("user", "ines", **removal), edit("user", "omar", **removal)
        )
    assert office.apply(edit("user", "omar", active=True), edit("user", "ines", **removal)).changed == 2


def test_two_users_cannot_share_an_address(office):
    with pytest.raises(UserError, match=r"record 2: email: ines@example.org already belongs to a user \(ref 'ines'\)"):
        office.apply(user(), user("omar", email="INES@example.org"))


@pytest.mark.parametrize(
    ("change", "ends"), [({"active": False}, True), ({"email": "new@example.org"}, True), ({"name": "I. Roth"}, False)]
)
def test_deactivating_a_user_or_changing_their_address_ends_their_sessions(office, change, ends):
    office.apply(user())
    before = office.get(User, "ines").session_key
    office.apply(edit("user", "ines", **change))
    assert (office.get(User, "ines").session_key != before) == ends
