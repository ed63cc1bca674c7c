"""Runs that certify predictions against biased training data."""
