"""The wheel, and an install from a git URL, each run the demo, serve the site and deliver a mail outside the checkout.

It takes minutes, so it is no pytest test. Run it as: python -m tests.deploy.installed
The git URL gives what is committed; the wheel is built from the files as they are.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.programs import ROOT, bare, get, running
from tests.support.records import lines, notices_to
from tests.support.services import free_port, wait_until
from tests.support.smtp import SmtpServer


def install(folder, source):
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    pip = [folder / "venv/bin/pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    subprocess.run([*pip, "--constraint", ROOT / "requirements.txt", source], cwd=folder, check=True)
    return folder / "venv/bin/postbook"


def check_site(port):
    wait_until(lambda: get(port, "/healthz")[0] == 200, what="the site")
    status, page = get(port, "/login")
    assert status == 200, page
    assert get(port, re.search(r'href="(/static/[^"]+\.css[^"]*)"', page)[1])[0] == 200
    assert "This link does not work" in get(port, "/client/unknown")[1]  # This page needs a translation catalogue.


def check_serve(program, folder):
    with SmtpServer() as smtp:
        port = free_port()
        env = {"POSTBOOK_HOME": folder / "home", "PORT": port, "SMTP_URL": smtp.url, "MAIL_FROM": "office@example.org"}
        with running([program, "serve"], env, cwd=folder):
            check_site(port)
            records = lines(*notices_to("zoe"))
            subprocess.run([program, "apply", "-"], input=records, text=True, env=bare(env), cwd=folder, check=True)
            assert "Use the gate." in smtp.wait_for(1, 60)[0].text


def check_demo(program, folder):
    port = free_port()
    with running([program, "demo", "--port", str(port)], {"POSTBOOK_HOME": folder / "trial"}, cwd=folder):
        check_site(port)
        assert "This is the demo" in get(port, "/login")[1]
        assert any((folder / "trial/demo/inbox/new").iterdir())


def build_wheel(folder):
    """From the source archive, so that this is checked too."""
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, stdout=subprocess.DEVNULL)
    return next(folder.glob("*.whl"))


def main():
    for name, source in {"wheel": build_wheel, "git URL": lambda _: f"git+{ROOT.as_uri()}"}.items():
        with tempfile.TemporaryDirectory(prefix="postbook-install-") as temporary:
            folder = Path(temporary)
            program = install(folder, source(folder))
            check_demo(program, folder)
            check_serve(program, folder)
        print(f"Installed from the {name}, Postbook serves and sends.")


if __name__ == "__main__":
    main()
