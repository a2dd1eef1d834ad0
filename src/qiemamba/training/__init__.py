"""From labels to a classifier and its score."""
