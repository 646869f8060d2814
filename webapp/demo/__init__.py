"""The demo: sample data, made by running the engine against a mail server that delivers to nobody."""
