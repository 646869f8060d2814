"""The managed task, and the RQ glue that wakes workers. Redis holds nothing that SQL cannot rebuild."""
