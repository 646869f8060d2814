"""An account's limits for each minute and day, and the room in them that is kept for immediate mail."""


def kept_for_immediate(period: str, most: int) -> int:
    """Other mail leaves this much of a limit unused. A minute's room is given up in time, so it costs no speed."""
    return min(most - 1, max(1, most // (10 if period == "minute" else 50)))
