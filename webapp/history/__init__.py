"""Finding mail, showing and exporting it, and acting on much of it at once."""
