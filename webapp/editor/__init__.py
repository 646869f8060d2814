"""Editing mail templates: what there is to edit, checks, previews, test sends and versions."""
