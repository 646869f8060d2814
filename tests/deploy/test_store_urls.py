import subprocess

import pytest
import trustme

from tests.support.programs import postbook
from tests.support.services import free_port, is_listening, wait_until
from webapp.cli.context import connected
from webapp.config import Config
from webapp.jobs import queues


@pytest.fixture
def tls_redis(redis_server, tmp_path):
    """The URL of a Redis with a certificate that nobody trusts, as on Heroku."""
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "redis.pem")
    options = f"--port 0 --tls-port {port} --bind 127.0.0.1 --tls-auth-clients no --requirepass hunter2".split()
    command = [redis_server.program, *options, "--tls-cert-file", pem, "--tls-key-file", pem]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tmp_path) as process:
        try:
            wait_until(lambda: is_listening(port), what="Redis to start")
            yield f"rediss://:hunter2@127.0.0.1:{port}"
        finally:
            process.kill()


def test_a_self_signed_redis_is_refused_unless_chosen(tls_redis, tmp_path):
    env = {"POSTBOOK_HOME": str(tmp_path), "REDIS_URL": tls_redis}

    def takes_jobs(**variables):
        with connected(Config.from_env(env | variables)):
            return queues.dispatch([1])

    assert not takes_jobs()
    assert takes_jobs(REDIS_TLS_VERIFY="off")
    assert takes_jobs(REDIS_TLS_VERIFY="off", REDIS_URL=f"{tls_redis}/0?client_name=postbook")
    assert takes_jobs(REDIS_URL=f"{tls_redis}?ssl_ca_certs={tmp_path / 'ca.pem'}")
    advice = postbook(env, "doctor").output
    assert "REDIS_TLS_VERIFY=off" in advice
    assert "hunter2" not in advice


def test_the_choice_leaves_a_plain_redis_alone(redis_server, tmp_path):
    env = {"POSTBOOK_HOME": str(tmp_path), "REDIS_URL": redis_server.url, "REDIS_TLS_VERIFY": "off"}
    with connected(Config.from_env(env)):
        assert queues.dispatch([1])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("REDIS_TLS_VERIFY", "no"),
        ("REDIS_URL", "redis://:hunter2/x@127.0.0.1"),
        ("DATABASE_URL", "postgres://me:hunter2"),
        ("DATABASE_URL", "postgres://me:a@hunter2@127.0.0.1:port/postbook"),
    ],
)
def test_a_malformed_value_is_named_and_its_password_is_not_shown(name, value, tmp_path):
    done = postbook({"POSTBOOK_HOME": str(tmp_path), name: value}, "doctor")
    assert done.stderr.startswith(f"Error: {name}: ")
    assert "hunter2" not in done.output
