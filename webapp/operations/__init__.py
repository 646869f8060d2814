"""Running Postbook: health, metrics, the doctor, backup and restore."""
