"""Small files that would take all the memory or time that there is."""

import io
import os
import select
import subprocess
import sys
import zipfile

import pytest
from click.testing import CliRunner

from tests.support.imports import in_child, people, stored, upload, work_through, workbook
from webapp.cli import postbook
from webapp.errors import UserError
from webapp.imports import child, uploads
from webapp.imports.models import Upload

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps memory")
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
NO_MEMORY = "needs more than 360 MB of memory"


def sheet(rows, text="zoe@example.org"):
    """Its first row is a header. The shared string number 1 is the text."""
    source = zipfile.ZipFile(io.BytesIO(workbook(Guests=[["email"]])))
    strings = f"<sst><si><t>email</t></si><si><t>{text}</t></si></sst>"
    cells = f'<worksheet><sheetData><row><c t="s"><v>0</v></c></row>{rows}</sheetData></worksheet>'
    parts = {name: source.read(name) for name in source.namelist()}
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (parts | {"xl/sharedStrings.xml": strings, "xl/worksheets/sheet1.xml": cells}).items():
            archive.writestr(name, content)
    return file.getvalue()


def one_long_text_in_many_cells():
    return sheet('<row><c t="s"><v>1</v></c></row>' * 4000, "x" * 1_000_000)


@linux_only
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (one_long_text_in_many_cells, NO_MEMORY),
        (lambda: workbook(Guests={"A1": "email", "OA150000": "x"}), NO_MEMORY),
        (lambda: workbook(Guests={"A1": "email", "XFD1048576": "x"}), "more than 4,000,000 cells"),
        (lambda: sheet("<a>" * 10**7 + "</a>" * 10**7), "times its size"),
        (lambda: b"," * 29_000_000, NO_MEMORY),
    ],
    ids=["one long text", "far corners", "farthest corners", "nested tags", "commas"],
)
def test_what_would_fill_the_memory_is_refused(reader, make, cause):
    [problem] = in_child("people", make()).problems
    assert cause in problem.message


def test_the_same_workbook_with_a_short_text_is_imported(reader):
    in_child("people", sheet('<row><c t="s"><v>1</v></c></row>' * 4000))
    assert people() == [("", "zoe@example.org")]


@linux_only
@on_sqlite
@pytest.mark.parametrize("small_bytes", [50_000, 0], ids=["page", "worker"])
def test_an_upload_that_breaks_a_cap_is_not_read_again(office, sign_in, monkeypatch, small_bytes):
    monkeypatch.setattr(uploads, "_SMALL_BYTES", small_bytes)
    path = upload(client := sign_in(), "people", one_long_text_in_many_cells()).request.path
    for _ in range(2):
        work_through()
        office.wait(minutes=5)
    assert NO_MEMORY in client.visit(path).visible_text
    assert stored(Upload, "stage", "tries") == [("checked", 1)]


def test_the_command_names_the_entry_whose_rule_never_ends(tmp_path):
    rule = f"RRULE:FREQ=DAILY;BYSETPOS={','.join(map(str, range(2, 367)))}"
    text = f"BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:Spin\nDTSTART:20270503T140000Z\n{rule}\nEND:VEVENT\nEND:VCALENDAR"
    env = {"POSTBOOK_HOME": str(tmp_path), "DATABASE_URL": None, "REDIS_URL": None}
    refused = CliRunner().invoke(postbook, ["import", "events", "-"], text, env)
    assert refused.exit_code == 1
    assert "entry 1 (Spin): its dates take more than 5 seconds" in refused.stderr


def test_time_is_capped_where_there_is_no_processor_timer(monkeypatch):
    monkeypatch.setattr(child, "_OUT_OF_TIME", 1)
    spin = (
        "from webapp.imports import child; child._HAS_CPU_TIMER = False; child.allow(0.1, 'slow'); sum(range(10**15))"
    )
    with pytest.raises(UserError, match="slow"):
        child.call(exec, spin, until=None)


def test_a_child_that_is_killed_is_not_blamed_on_the_file():
    with pytest.raises(ChildProcessError):
        child.call(exec, "import os, signal; os.kill(os.getpid(), signal.SIGTERM)", until=None)


@linux_only
def test_the_child_ends_with_its_parent():
    wait = "import os, time; from webapp.imports import child; child.report(os.getpid()); time.sleep(300)"
    call = f"from webapp.imports import child; child.call(exec, {wait!r}, until=None, progress=print)"
    with subprocess.Popen([sys.executable, "-u", "-c", call], stdout=subprocess.PIPE) as parent:
        ended = os.pidfd_open(int(parent.stdout.readline()))
        parent.kill()
    assert select.select([ended], [], [], 60)[0]
    os.close(ended)
