"""`discover`: choose suspects on one half of the rows, and confirm them on the other.

- ``discovering`` runs the steps on a shuffled ``sample`` of the rows.
- ``candidates/`` holds what a model may rely on: columns, words, and parts of images.
- ``reliance`` counts the right answers that changing one flips, within a limit on predictions.
- ``slices`` looks for where errors gather, and ``proxies`` for columns that predict a named one.
- ``confirming`` holds the exact tests, and Holm's correction over all three kinds of finding.
- ``findings`` holds the tables, ``figure`` and ``page`` show them, and ``result`` offers them.
"""
