"""Runs that audit models for shortcuts, or look for them."""
