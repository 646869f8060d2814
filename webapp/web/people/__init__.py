"""People, and all the mail for each."""
