"""Runs that train image networks, and the benchmarks of their input."""
