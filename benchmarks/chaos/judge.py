"""Holds History against the mail servers' own log."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple

RECOVERED = "The worker stopped"


class Kill(NamedTuple):
    at: datetime  # When the worker was known to be dead.
    connections: int  # As its server counted them.


class Verdict(NamedTuple):
    figures: dict[str, int]
    breaches: list[str]


def judge(addresses, log, history, kills):
    """Each address is owed one mail. `log` has the address and Message-ID of each message that a server stored."""
    received, entries = defaultdict(list), defaultdict(list)
    for address, message_id in log:
        received[address].append(message_id)
    for entry in history:
        entries[entry["to"]].append(entry)
    breaches = [f"{address}: was owed no mail" for address in (received.keys() | entries.keys()) - set(addresses)]
    breaches += [f"{to}: {breach}" for to in addresses if (breach := _breach(entries[to], received[to]))]
    doubts = _doubts_by_kill(history, kills)
    for kill, count in doubts.items():
        if count > 2 * (kill.connections if kill else 0):
            breaches.append(f"{count} were left unconfirmed by {kill or 'no kill'}")
    figures = {
        "notifications": len(history),
        "marked sent": sum(entry["status"] == "sent" for entry in history),
        "never received": sum(not received[address] for address in addresses),
        "received twice": sum(len(ids) > 1 for ids in received.values()),
        "unconfirmed attempts": sum(len(_unconfirmed(entry)) for entry in history),
        "of them left by kills": doubts.total(),
        "most left by one kill": max(doubts.values(), default=0),
        "unconfirmed twice, waiting for a person": sum(len(_unconfirmed(entry)) == 2 for entry in history),
        "interrupted and queued again": sum("no attempt used" in str(entry["notes"]) for entry in history),
        "kills": len(kills),
        "kills that left mail in doubt": len(doubts),
    }
    return Verdict(figures, breaches)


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


def _doubts_by_kill(history, kills):
    """A recovered attempt bears the time of its hand-over, so it belongs to the first kill after that."""
    recovered = (attempt for entry in history for attempt in _unconfirmed(entry) if RECOVERED in attempt["detail"])
    moments = (datetime.fromisoformat(attempt["at"]) for attempt in recovered)
    return Counter(next((kill for kill in kills if kill.at >= moment), None) for moment in moments)
