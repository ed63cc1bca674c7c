"""`discover`: choose suspects on one half of the rows, and confirm them on the other.

- ``discovering`` splits the rows and runs the steps. ``result`` holds what they found, and
  ``figure`` and ``page`` show it.
- A *candidate* is something that a model may rely on, with a *probe* that changes it.
  ``candidates`` is the interface; ``columns``, ``words`` and ``images`` are its three kinds.
- ``reliance`` counts the right answers that a probe flips, within a limit on predictions.
- ``slices`` looks for where errors gather, and ``proxies`` for columns that predict a named one.
- ``confirming`` holds the exact tests, and Holm's correction over all three kinds of finding.
"""
