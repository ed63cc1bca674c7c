"""Figures that others published, in per cent. Each is typed here and nowhere else."""

import numpy as np
import pandas as pd

# Table 1 of the paper on spurious correlations: accuracy on nine classes of ImageNet.
IMAGENET = pd.DataFrame(
    {
        "standard": [90.8, 88.4, 67.9, 90.5, 91.9, 92.1],
        "weighted": [88.8, 86.6, 65.9, 88.6, 90.5, 91.3],
        "ImageNet-A": [24.9, 24.6, 18.8, 27.7, 29.6, 29.3],
        "ImageNet-Sketch": [41.1, 40.5, 36.8, 42.3, 41.8, 42.9],
    },
    index=["vanilla", "StylisedIN", "LearnedMixin", "RUBi", "ReBias", "MS"],
)
# Table 1 of Bahng et al. (2020): accuracy on Biased MNIST's test digits in random colours.
BIASED_MNIST = pd.DataFrame(
    {
        "rate": [0.999, 0.997, 0.995, 0.99],
        "vanilla": [10.4, 33.4, 72.1, 89.1],
        "LearnedMixin": [12.1, 50.2, 78.2, 88.3],
        "RUBi": [13.7, 43.0, 90.4, 93.6],
        "ReBias": [22.7, 64.2, 76.0, 88.1],
    }
)
# The slides of Meyer, Albarghouthi and D'Antoni (2021): test rows certified at each budget.
TREE_BUDGETS = [0.05, 0.1, 0.2, 0.4, 0.7, 1.0]
TREE_RATES = {
    ("drug", "missing"): [94.5, 94.5, 94.5, 94.5, 85.1, 85.1],
    ("compas", "missing"): [89.0, 81.9, 52.9, 45.3, 9.3, 9.2],
    ("adult", "missing"): [96.0, 86.9, 72.8, 60.9, np.nan, np.nan],
    ("compas", "missing, targeted"): [89.0, 89.0, 81.9, 52.9, 47.8, 42.3],
    ("adult", "missing, targeted"): [98.8, 97.2, 86.6, 73.0, 62.0, 31.6],
}
# As we read them from their plot of COMPAS's groups, near a budget of 0.7%.
COMPAS_GROUPS = pd.Series({"Black men": 0, "Black women": 0, "White men": 17, "White women": 27})
