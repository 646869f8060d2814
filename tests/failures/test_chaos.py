import pytest

from benchmarks.chaos.judge import Round, judge
from benchmarks.chaos.storm import Plan, run

QUICK = Round("kill", 2, connections=1, doubts=0)


def entry(to="a", status="sent", attempts=()):
    return {"to": to, "status": status, "reason": None, "message_id": "<1>", "attempts": list(attempts), "notes": []}


@pytest.mark.timeout(900)
def test_a_short_chaos_run_keeps_every_guarantee():
    faults = ["kill", "PostgreSQL crashed", "SMTP connections cut", "clock wrong", "worker frozen", "Redis restarted"]
    verdict = run(Plan(mails=1600), only=[*faults, "database connections silent", "account blocked"])
    assert (verdict.breaches, verdict.figures["notifications"]) == ([], 1600)
    assert verdict.figures["most left by one stopped worker"] > 0


@pytest.mark.timeout(900)
def test_a_short_chaos_run_of_serve_keeps_every_guarantee():
    verdict = run(Plan(mails=600), serve=True, only=["kill", "kill", "clock wrong"])
    assert (verdict.breaches, verdict.figures["notifications"]) == ([], 600)
    assert verdict.figures["most left by one stopped worker"] > 0


@pytest.mark.parametrize(
    ("log", "history", "breach"),
    [
        ([], [], "has 0 notifications"),
        ([], [entry(status="processing")], "was lost"),
        ([], [entry()], "no server accepted it"),
        ([("a", "<1>")] * 2, [entry()], "arrived 2 times"),
        ([("a", "<1>"), ("a", "<2>")], [entry(attempts=[{"outcome": "unconfirmed"}])], "Message-ID"),
    ],
)
def test_the_judge_sees_each_kind_of_breach(log, history, breach):
    [found] = judge(["a"], log, history, [QUICK]).breaches
    assert breach in found


def test_the_judge_sees_a_long_wait_and_too_much_doubt():
    verdict = judge(["a"], [("a", "<1>")], [entry()], [QUICK, Round("worker frozen", 61, connections=1, doubts=3)])
    assert verdict.late == ["mail waited 61 s after: worker frozen"]
    assert verdict.breaches == ["3 were left unconfirmed by: worker frozen"]
