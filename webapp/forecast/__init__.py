"""Looking ahead: whether all planned mail can go in time at its account's limits."""
