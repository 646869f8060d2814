"""From a mail's content to its bytes. `compose` is the way in."""
