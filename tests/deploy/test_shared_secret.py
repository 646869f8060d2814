from tests.support.programs import postbook


def test_a_second_machine_does_not_run_with_a_generated_secret_of_its_own(postgres, tmp_path):
    url = postgres.new_database()
    first, second = ({"DATABASE_URL": url, "POSTBOOK_HOME": str(tmp_path / name)} for name in ("first", "second"))
    postbook(first, "migrate")
    assert postbook(first, "tick").exit_code == 0
    refused = postbook(second, "tick")
    assert refused.exit_code == 1
    assert "SECRET_KEY: this database is used with another secret" in refused.stderr
    secret = (tmp_path / "first/secret-key").read_text().strip()
    assert postbook(second | {"SECRET_KEY": secret}, "tick").exit_code == 0
    assert postbook(first, "tick").exit_code == 0
