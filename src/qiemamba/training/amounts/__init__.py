"""Learning how much: fractions of classes, or a measured number."""
