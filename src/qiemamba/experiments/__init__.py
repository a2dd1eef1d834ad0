"""Comparisons, searches and the paper's experiments, all over one runner."""
