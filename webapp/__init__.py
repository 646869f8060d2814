"""Postbook: decides who must be emailed, sends it on time and keeps the evidence."""
