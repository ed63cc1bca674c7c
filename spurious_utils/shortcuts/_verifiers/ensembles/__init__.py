"""Sums of decision trees: one tree, a forest or a boosted model.

- ``read_sklearn``, ``read_xgboost`` and ``read_lightgbm`` give an `Ensemble`, defined in ``trees``.
- ``cuts`` turns each threshold on a spurious column into a *cut* in that column's own units.
- ``forest`` packs the trees into arrays, with leaves in whole *units*, so that sums are exact.
- ``cells`` searches a row's region by branch and bound, compiled by Numba.
- ``verifier`` joins these, and compares its scores with the model's own.
"""
