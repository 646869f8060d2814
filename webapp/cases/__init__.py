"""The rules for cases: who is told what, and when."""
