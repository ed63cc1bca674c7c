"""Verdicts for a decision tree. Chapter 12 of the book has the proofs, in the same words.

learner.py    the tree's settings, and scikit-learn's fit of it
impurity.py   a side's *score*, and the tangents, chords and secants that bound it
nodes.py      nodes and their *cuts*. A cut is *sure* if no added rows can close its gap, and a
              move's *room* is the number of rows that it could change on one side of a cut
prover.py     runs proof/, which lists the *threats* to each row, then search/, which settles them
splits.py     `possible_splits`
"""
