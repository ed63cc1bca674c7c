"""The greedy search for witnesses.

campaign.py   shares the search among the open rows
greedy.py     walks down one row's path, and builds a *draft* (draft.py) with trial.py's kernels
refits.py     the verdicts so far, and the refit that alone can refute a row
"""
