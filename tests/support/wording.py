"""Addresses, images and readings for tests of the template editor."""

import struct
import zlib

from webapp.db import db
from webapp.editor import template_slots, template_versions

NOTICE = "/templates/notice/en"


def saved(name="notice", language="en"):
    """The text in force, and its version."""
    db.session.rollback()
    return template_versions.in_force(template_slots.find(name, language))


def framed(page):
    return page.soup.select_one("iframe")["srcdoc"]


def png(width=144, height=72):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    rows = b"".join(b"\0" + b"".join(bytes([x % 256, 90, y % 256]) for x in range(width)) for y in range(height))
    head = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
