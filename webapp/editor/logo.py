"""Setting and removing the logo that heads every mail."""

import re

from sqlalchemy import delete

from webapp import audit
from webapp.db import db
from webapp.db.bulk import upsert
from webapp.errors import UserError
from webapp.outbox.composing.templates import Logo

MOST_BYTES = 30_000  # It travels in every mail, and is kept with each as evidence.
# How each format begins and ends.
_FORMATS = {
    "png": rb"\x89PNG\r\n\x1a\n\0\0\0\rIHDR.+IEND\xaeB`\x82",
    "jpeg": rb"\xff\xd8\xff.+\xff\xd9",
    "gif": rb"GIF8[79]a.+\0;",
}


def replace(data: bytes, by: str) -> None:
    if len(data) > MOST_BYTES:
        raise UserError(f"The file is larger than {MOST_BYTES // 1000} kB. Scale it down and try again.", field="logo")
    found = next((name for name, shape in _FORMATS.items() if re.match(shape, data, re.DOTALL)), None)
    if not found:
        raise UserError("The file is not a whole PNG, JPEG or GIF image.", field="logo")
    values = {"filename": f"logo.{found}", "content_type": f"image/{found}", "data": data}
    db.session.execute(upsert(Logo).values(id=1, **values).on_conflict_do_update(index_elements=["id"], set_=values))
    audit.record(by, "logo uploaded", f"{found.upper()}, {len(data):,} bytes")
    db.session.commit()


def remove(by: str) -> None:
    if db.session.scalars(delete(Logo).returning(Logo.id)).all():
        audit.record(by, "logo removed")
    db.session.commit()
