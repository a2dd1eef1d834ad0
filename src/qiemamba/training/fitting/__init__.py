"""Fitting one model to labels: its batches, its optimiser and the training loop."""
