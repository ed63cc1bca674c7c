"""Settle with linear programs the threats that the quick proof leaves.

paths.py              whole paths, and the *threats* at their ends
threats.py            the order in which they are taken
branch_and_bound.py   the search on one threat
program.py            its linear program, over the *cells* of cells.py
placement.py          a solution as real rows. A *steering* row is added only to move a threshold
flags.py              one category for each added row, from its *wishes*: the flags it should have
"""
