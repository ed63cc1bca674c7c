"""Settle the threats that the quick proof leaves.

threats.py     branch and bound on one threat
program.py     its linear program, over the *cells* of cells.py
placement.py   a solution as real rows. A *steering* row is added only to move a threshold
flags.py       one category for each added row, from its *wishes*: the flags it should have
"""
