"""The quick proof.

walk.py          follows every branch that could harm a test row, and remembers what it has proved
branches.py      finds those branches at one node; votes.py says who could win a leaf
contest.py       which cuts could be chosen, and the allowance that each *hands* to its sides,
                 by intervals.py, duels.py and two_classes.py
one_flip.py      takes their place, and is exact, where one flip is all that is left
"""
