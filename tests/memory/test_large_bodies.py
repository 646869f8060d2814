import json
import os
import tracemalloc
from base64 import encodebytes
from codecs import BOM_UTF8
from contextlib import contextmanager
from io import BytesIO, StringIO
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select
from werkzeug.exceptions import RequestEntityTooLarge

from tests.support.api import Caller
from tests.support.browser import sqlite_only
from tests.support.cases import item, open_case
from webapp import records
from webapp.accounts.permissions import COMMAND_LINE
from webapp.api import record_list
from webapp.cases.models import Activity, Case, Document
from webapp.db import db
from webapp.db.bulk import InParts
from webapp.errors import UserError
from webapp.records import json_lines

MB = 2**20
EMOJI = "\N{GRINNING FACE}"
TEXTS = st.text('"\\,[]{}u\n é' + EMOJI, max_size=8)
VALUES = st.recursive(
    TEXTS | st.integers(0, 9), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8
)


@contextmanager
def allocating_at_most(most_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] <= most_bytes
    finally:
        tracemalloc.stop()


def parsed(body, part_bytes=record_list.PART_BYTES):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(record_list, "PART_BYTES", part_bytes)
        return list(InParts(record_list.RecordList(BytesIO(body)).parts()))


@given(st.lists(VALUES), st.booleans(), st.sampled_from([b"", BOM_UTF8]))
def test_a_list_reads_the_same_in_parts(values, escaped, start):
    body = start + json.dumps(values, ensure_ascii=escaped).encode()
    assert parsed(body, 1) == [(f"record {number}", value) for number, value in enumerate(values, 1)]


@pytest.mark.parametrize("body", [b"[1,2,{]", b"[1,\n 2,3 4]", b"[1,2,\n3 4]", b"[1,2,3", b"[1,2] 3", b'[1,2,"a]'])
def test_a_fault_in_a_later_part_is_placed_in_the_whole_body(body):
    with pytest.raises(UserError, match="not JSON at") as whole:
        parsed(body)
    with pytest.raises(UserError) as in_parts:
        parsed(body, 1)
    assert in_parts.value.message == whole.value.message


@pytest.mark.parametrize("body", [b"[1,2,]", b"[  ,1]", b"[1,2,,3]", b"[1,2, ,3]"])
def test_cutting_at_a_stray_comma_does_not_hide_it(body):
    with pytest.raises(UserError, match="not JSON"):
        parsed(body, 1)


def test_a_fault_in_a_long_list_is_not_taken_for_a_large_record():
    with pytest.raises(UserError, match="not JSON at column 12"):
        parsed(b'[{"a": "5" tall"}' + b', {"a": "b"}' * 50_000 + b"]")
    with pytest.raises(UserError, match="nested more than 200 deep"):
        parsed(b"[" * 100_000)


@pytest.mark.parametrize("escaped", [True, False])
@pytest.mark.parametrize("part_bytes", [1, MB])
def test_a_record_that_would_swell_is_refused_unparsed(escaped, part_bytes):
    for record in ({str(n): n for n in range(100_000)}, {"content": EMOJI + "x" * 5 * MB}):
        body = json.dumps([{}, record], ensure_ascii=escaped).encode()
        with allocating_at_most(3 * len(body)), pytest.raises(RequestEntityTooLarge, match="record 2 holds more"):
            parsed(body, part_bytes)


@sqlite_only
def test_long_texts_are_applied_a_part_at_a_time_but_all_or_none(office):
    open_case(office)
    api, texts = Caller(office), [item("activity", f"a{n}", text=EMOJI + "x" * 99_999) for n in range(100)]
    assert api.apply(*texts, item("activity", case="unknown")).json["record"] == 101
    assert not db.session.scalar(select(Activity))
    body = json.dumps(texts).encode()
    with allocating_at_most(3 * len(body)):
        assert api.post("/records", body).json["new"] == 100


@sqlite_only
def test_a_file_of_many_documents_is_not_in_memory_all_at_once(office):
    open_case(office)
    content = encodebytes(bytes(MB)).decode()
    file = StringIO("\n".join(json.dumps(item("document", f"d{n}", content=content)) for n in range(20)))
    with allocating_at_most(20 * MB):
        assert records.apply(json_lines.read(file), COMMAND_LINE).new == 20


@pytest.mark.parametrize("make", [os.urandom, bytes], ids=["random", "compressible"])
def test_a_document_comes_and_goes_with_few_copies(office, sign_in, make):
    open_case(office)
    api, staff, scan = Caller(office), sign_in(), make(8 * MB + 1)
    api.apply(item("document", content=""))
    document = office.get(Document, "one")
    path = f"/cases/{document.case_id}/documents/{document.id}"
    assert (staff.get(path).status_code, staff.get(path).data) == (200, b"")
    body = json.dumps([item("document", content=encodebytes(scan).decode())]).encode()
    with allocating_at_most(3.5 * len(body)):
        assert api.post("/records", body).json["changed"] == 1
    with allocating_at_most(2 * MB):
        answer = staff.get(path, buffered=False)
    with answer:
        assert (answer.content_length, answer.data == scan) == (len(scan), True)
    rest = staff.get(path, headers={"Range": f"bytes={8 * MB - 2}-"})
    assert (rest.status_code, rest.data) == (206, scan[-3:])


@sqlite_only
def test_a_form_is_refused_for_its_text_fields_or_files_in_all(office, sign_in):
    open_case(office)
    staff, case_id = sign_in(), office.get(Case, "permit").id
    for fields in (
        {"content": (BytesIO(b"a"), "a"), **{f"text{n}": "x" * MB for n in range(3)}},
        {f"file{n}": (BytesIO(b"a"), "a") for n in range(11)},
        {f"field{n}": "" for n in range(10_001)},
    ):
        assert staff.send(f"/cases/{case_id}/document", fields).status_code == 413


@sqlite_only
def test_a_long_form_is_unquoted_whole_and_in_little_memory(office):
    fields = [("text", f"a+b &=%41\r\né{EMOJI}" * 40_000), ("empty", ""), ("é", "1"), ("é", "2")]
    body = urlencode(fields).encode()
    posted = office.app.test_request_context(method="POST", data=body, content_type="application/x-www-form-urlencoded")
    with posted, allocating_at_most(8 * len(body)):
        assert list(posted.request.form.items(multi=True)) == fields
