"""Proofs that no member of a box or a ball flips a row. They only propose flips.

- ``head``: a model's last step, and the *feed* by which the spurious columns reach it.
- ``pipelines``: finds the head of a scikit-learn model.
- ``base``: the interface, `Verifier`. ``ensembles/`` and ``relu/`` each hold one.
- ``choose``: asks each verifier whether it can read the head.

For a new kind of model, subclass `Verifier` in a new file, and list it in ``choose.VERIFIERS``.
"""
