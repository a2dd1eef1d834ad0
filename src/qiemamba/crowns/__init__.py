"""Single trees: their outlines, their species, and the count of stems."""
