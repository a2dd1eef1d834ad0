"""From labels to a classifier: crops, the loop, and scoring on held-out ground."""
