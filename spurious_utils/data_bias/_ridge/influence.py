"""A class's score at a test row is the sum of the *influences* of that class's training rows."""

import numpy as np
from sklearn.linear_model import RidgeClassifier

# Past this relative error, a first-order allowance for rounding is not to be trusted.
_MOST_ERROR = 1e-3


class Influence:
    """The linear map from a test row to the influence of each training row."""

    def __init__(self, X: np.ndarray, ridge: RidgeClassifier) -> None:
        n_rows, n_features = X.shape
        self.mean = X.mean(axis=0) * ridge.fit_intercept
        self.share = ridge.fit_intercept / n_rows
        centred = X - self.mean
        # Like scikit-learn, solve the smaller of the two equivalent systems.
        self.wide = n_features > n_rows
        gram = centred @ centred.T if self.wide else centred.T @ centred
        gram[np.diag_indices_from(gram)] += ridge.alpha
        self.scale = np.sqrt(gram.diagonal()).clip(np.finfo(float).tiny ** 0.25)
        if self.wide or ridge.solver == "svd":
            # Only Cholesky's errors on the features are indifferent to each feature's unit.
            self.scale = np.full(len(gram), self.scale.max())
        values, vectors = np.linalg.eigh(gram / np.outer(self.scale, self.scale))
        self.roundoff = 4 * np.finfo(float).eps * (np.sqrt(n_rows) + n_features)
        self.smallest, self.largest = values[0], values[-1]
        if self.roundoff * self.largest >= _MOST_ERROR * self.smallest:
            raise ValueError(
                f"With alpha={ridge.alpha!r}, rounding errors could decide this RidgeClassifier's "
                "fit. Raise alpha, or give make_pipeline(StandardScaler(), RidgeClassifier())."
            )
        # The inverse of the Gram matrix is root @ root.T.
        self.root = vectors / np.sqrt(values) / self.scale[:, None]
        if self.wide:
            self.map = centred.T @ self.root @ self.root.T
        else:
            self.map = self.root @ (centred @ self.root).T
        if ridge.fit_intercept:
            self.map -= self.map.mean(axis=1, keepdims=True)

    def on(self, X_test: np.ndarray) -> np.ndarray:
        """Return the influences, as test row × training row."""
        return (X_test - self.mean) @ self.map + self.share

    def rounding(self, X_test: np.ndarray) -> np.ndarray:
        """Allow for the rounding error in a difference of two scores, whatever the labels are."""
        scale = self.scale[0] if self.wide else self.scale
        centred = X_test - self.mean
        whitened = centred / (scale * np.sqrt(self.smallest)) if self.wide else centred @ self.root
        in_the_fit = np.linalg.norm(whitened, axis=1) * self.largest / self.smallest
        # scikit-learn adds the intercept last, which can cancel a large product.
        sizes = np.linalg.norm((np.abs(X_test) + np.abs(self.mean)) / scale, axis=1)
        in_the_sum = sizes / np.sqrt(self.smallest)
        return self.roundoff * (1 + np.sqrt(self.map.shape[1]) * (in_the_fit + in_the_sum))
