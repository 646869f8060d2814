"""The calendar entry that event mail carries (iTIP, RFC 5546, sent as in RFC 6047).

REQUEST and CANCEL name the attendee, which PUBLISH may not, so a calendar takes them as news of that person's own
entry and matches it by UID and SEQUENCE. The attendee's answer is already filled in, so no reply is asked for.
"""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal

from webapp.mail.mime.headers import one_line
from webapp.mail.mime.message import Attachment, Mailbox, wire_address

# "cancelled" is said of the whole event, and "uninvited" of one attendee while the event goes ahead.
Status = Literal["confirmed", "tentative", "cancelled", "uninvited"]

_ANSWERS = {"confirmed": "ACCEPTED", "tentative": "TENTATIVE", "cancelled": "DECLINED", "uninvited": "DECLINED"}
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_FOLD = re.compile(rb".{1,74}(?![\x80-\xbf])")  # RFC 5545, section 3.1, between characters.
_END = b"END:VEVENT\r\nEND:VCALENDAR\r\n"


def calendar_entry(
    *,
    stamp: datetime,
    title: str,
    start: datetime | date,
    end: datetime | date | None,
    location: str | None,
    description: str | None,
    url: str | None,
    organizer: Mailbox,
    status: Status,
) -> Callable[[Mailbox, str, int], Attachment]:
    """Makes each attendee's attachment from their mailbox, UID and SEQUENCE.

    An all-day entry has a date as its `start`, and its last day as its `end`.
    """
    method = "CANCEL" if status in ("cancelled", "uninvited") else "REQUEST"
    # Google Calendar and Outlook do not show the URL property, so the link also opens the description.
    description = "\n\n".join(filter(None, (url, description)))
    shared = _shared(method, title, *_span(start, end), location, description, url, organizer, status)
    head = shared + f"DTSTAMP:{stamp.astimezone(UTC):%Y%m%dT%H%M%S}Z\r\n".encode()
    content_type = f"text/calendar; charset=utf-8; method={method}"

    def attachment(attendee: Mailbox, uid: str, sequence: int) -> Attachment:
        name = one_line(attendee.name).replace("^", "^^").replace('"', "^'")  # RFC 6868
        called = f';CN="{name}"' if name else ""
        line = f"ATTENDEE{called};PARTSTAT={_ANSWERS[status]};RSVP=FALSE:mailto:{wire_address(attendee.address)}"
        own = b"%b\r\nSEQUENCE:%d\r\n%b\r\n" % (_folded(f"UID:{uid}"), sequence, _folded(line))
        return Attachment("event.ics", content_type, head + own + _END)

    return attachment


def _folded(line: str) -> bytes:
    data = line.encode()
    return data if len(data) <= 74 else b"\r\n ".join(_FOLD.findall(data))


def _span(start: date, end: date | None) -> tuple[date, date | None]:
    if isinstance(start, datetime):
        start = start.astimezone(UTC)
        end = end.astimezone(UTC) if isinstance(end, datetime) else start
        return start, end if end > start else None
    return start, max(end or start, start) + timedelta(days=1)  # DTEND is exclusive.


@lru_cache(maxsize=256)
def _shared(
    method: str,
    title: str,
    start: date,
    end: date | None,
    location: str | None,
    description: str | None,
    url: str | None,
    organizer: Mailbox,
    status: Status,
) -> bytes:
    """Everything that is the same for each recipient, up to the end of the event."""
    from icalendar import Calendar, Event

    event = Event()
    properties = {
        "summary": one_line(title),
        "dtstart": start,
        "dtend": end,
        "location": one_line(location or ""),
        "description": _CONTROLS.sub("", re.sub(r"\r\n?", "\n", description or "")),
        "url": one_line(url or ""),
        # RFC 5546, section 3.2.5: a CANCEL that only uninvites an attendee must have no STATUS.
        "status": None if status == "uninvited" else status.upper(),
    }
    for name, value in properties.items():
        if value:
            event.add(name, value)
    called = {"CN": one_line(organizer.name)} if organizer.name else {}
    event.add("organizer", f"mailto:{wire_address(organizer.address)}", parameters=called)
    calendar = Calendar({"VERSION": "2.0", "PRODID": "-//Postbook//Postbook//EN", "METHOD": method})
    calendar.add_component(event)
    data: bytes = calendar.to_ical()
    return data.removesuffix(_END)
