"""The tree that a certificate is about."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from spurious_utils._checks import check_count


@dataclass(frozen=True)
class Tree:
    """The settings of scikit-learn's tree. Its seed only breaks ties, and proofs cover all."""

    max_depth: int

    def __post_init__(self) -> None:
        check_count("max_depth", self.max_depth, booleans=False)

    def predict(self, X: np.ndarray, y: np.ndarray, X_test: np.ndarray, seed: int) -> np.ndarray:
        """Fit the tree, and return the classes that it gives the test rows."""
        tree = DecisionTreeClassifier(max_depth=self.max_depth, random_state=seed)
        tree.fit(np.asfortranarray(X, dtype=np.float32), y, check_input=False)
        return tree.predict(X_test.astype(np.float32), check_input=False)
