"""From a due notification to its recorded attempt. `dispatcher` is the way in."""
