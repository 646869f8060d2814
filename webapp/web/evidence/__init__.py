"""The "Why not?" pages, and evidence bundles."""
