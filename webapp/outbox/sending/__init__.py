"""From a due row to the mail server and back. `courier` is the way in."""
