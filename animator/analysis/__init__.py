"""Action units, how consistent two performances are in them, and the report."""
