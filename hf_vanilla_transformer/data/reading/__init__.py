"""Files → rows."""
