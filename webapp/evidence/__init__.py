"""Finding mail, and answering what became of it."""
