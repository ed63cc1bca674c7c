"""Ridge classifiers under flipped labels, exactly. Chapter 17 has the proofs.

learner.py     the settings and the preparation that keep a score linear in the labels
influence.py   each training row's weight in a test row's score, and the allowance for rounding
flips.py       the most harmful flips that several budgets can pay for
prover.py      verdicts, and witnesses that a refit has confirmed
"""
