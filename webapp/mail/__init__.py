"""Writing a mail: its template, its calendar entry and its MIME bytes. Knows no database."""
