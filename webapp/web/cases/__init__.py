"""The pages of cases, for staff."""
