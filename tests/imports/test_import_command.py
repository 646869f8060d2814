from click.testing import CliRunner

from webapp.cli import postbook


def test_preview_refusal_and_import(tmp_path):
    def run(*arguments):
        env = {"POSTBOOK_HOME": str(tmp_path), "DATABASE_URL": None, "REDIS_URL": None}
        text = "What;Date;Room key\nCafé;03/05/2030;7".encode("cp1252")
        return CliRunner().invoke(postbook, ["import", "events", "-", "--column", "What=title", *arguments], text, env)

    refused = run()
    assert refused.exit_code == 1
    assert "row 2: Date: '03/05/2030' can be read two ways" in refused.stderr
    assert "--date-order" in refused.stderr
    assert "Title: Café; Start: 2030-05-03" in run("--date-order", "day-first", "--preview").stdout
    done = run("--date-order", "day-first")
    assert done.stdout.startswith("1 new, 0 changed, 0 unchanged")
    assert "Ignored columns: Room key" in done.stderr
