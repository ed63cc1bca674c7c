"""Runs that compare remedies, and the benchmark of the training loop."""
