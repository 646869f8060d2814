"""Holds History against the mail servers' own log."""

from collections import defaultdict
from typing import NamedTuple

LONGEST_WAIT = 60


class Round(NamedTuple):
    fault: str
    seconds: float  # From the fault until the last due mail had gone.
    connections: int  # Of the process that the fault stopped, as its server counted them.
    doubts: int  # The mails that recovery made unconfirmed.


class Verdict(NamedTuple):
    figures: dict[str, int]
    breaches: list[str]
    rounds: list[Round]

    @property
    def late(self):
        return [
            f"mail waited {one.seconds:.0f} s after: {one.fault}" for one in self.rounds if one.seconds > LONGEST_WAIT
        ]


def judge(addresses, log, history, rounds):
    """Each address is owed one mail. `log` has the address and Message-ID of each message that a server stored."""
    received, entries = defaultdict(list), defaultdict(list)
    for address, message_id in log:
        received[address].append(message_id)
    for entry in history:
        entries[entry["to"]].append(entry)
    breaches = [f"{address}: was owed no mail" for address in (received.keys() | entries.keys()) - set(addresses)]
    breaches += [f"{to}: {breach}" for to in addresses if (breach := _breach(entries[to], received[to]))]
    breaches += [
        f"{one.doubts} were left unconfirmed by: {one.fault}" for one in rounds if one.doubts > 2 * one.connections
    ]
    figures = {
        "notifications": len(history),
        "marked sent": sum(entry["status"] == "sent" for entry in history),
        "never received": sum(not received[address] for address in addresses),
        "received twice": sum(len(ids) > 1 for ids in received.values()),
        "unconfirmed attempts": sum(len(_unconfirmed(entry)) for entry in history),
        "most left by one stopped worker": max(one.doubts for one in rounds),
        "retries cancelled by a late acceptance": sum("came back" in str(entry["notes"]) for entry in history),
        "unconfirmed twice, waiting for a person": sum(len(_unconfirmed(entry)) == 2 for entry in history),
        "interrupted and queued again": sum("no attempt used" in str(entry["notes"]) for entry in history),
        "longest wait after a fault, in seconds": round(max(one.seconds for one in rounds)),
    }
    return Verdict(figures, breaches, rounds)


def _breach(entries, message_ids):
    if len(entries) != 1:
        return f"has {len(entries)} notifications"
    [entry] = entries
    sent, doubts = entry["status"] == "sent", len(_unconfirmed(entry))
    if sent and not message_ids:
        return "is marked sent, but no server accepted it"
    if not sent and not (entry["status"] == "failed" and doubts == 2):
        return f"was lost: it is {entry['status']} ({entry['reason']})"
    if len(message_ids) > min(2, sent + doubts):
        return f"arrived {len(message_ids)} times with {doubts} unconfirmed attempts"
    if set(message_ids) - {entry["message_id"]}:
        return "arrived with a Message-ID that History does not have"
    return None


def _unconfirmed(entry):
    return [attempt for attempt in entry["attempts"] if attempt["outcome"] == "unconfirmed"]
