from datetime import UTC, datetime

import pytest

from benchmarks.chaos.judge import Kill, judge
from benchmarks.chaos.storm import Plan, run

AT = datetime(2027, 4, 1, tzinfo=UTC)
RECOVERED = {"at": AT.isoformat(), "outcome": "unconfirmed", "detail": "The worker stopped while this was on the wire."}


def entry(to="a", status="sent", attempts=()):
    return {"to": to, "status": status, "reason": None, "message_id": "<1>", "attempts": list(attempts), "notes": []}


def test_the_short_chaos_run_keeps_every_guarantee():
    verdict = run(Plan(mails=1500, kills=5, workers=2))
    assert verdict.breaches == []
    assert verdict.figures["notifications"] == 1500
    assert verdict.figures["kills that left mail in doubt"] > 0


@pytest.mark.parametrize(
    ("log", "history", "breach"),
    [
        ([], [], "has 0 notifications"),
        ([], [entry(status="processing")], "was lost"),
        ([], [entry()], "no server accepted it"),
        ([("a", "<1>")] * 2, [entry()], "arrived 2 times"),
        ([("a", "<1>"), ("a", "<2>")], [entry(attempts=[RECOVERED])], "Message-ID"),
        ([("a", "<1>")], [entry(attempts=[RECOVERED] * 3)], "3 were left unconfirmed"),
    ],
)
def test_the_judge_sees_each_kind_of_breach(log, history, breach):
    [found] = judge(["a"], log, history, [Kill(AT, 1)]).breaches
    assert breach in found
