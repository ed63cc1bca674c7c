"""``predict``: a trained module's class for each row."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.utils.data import Dataset

from spurious_utils._checks import check_count
from spurious_utils._inputs import Rows
from spurious_utils.train._engine.rows import read_inputs, read_table
from spurious_utils.train._engine.stream import Stream
from spurious_utils.train._methods.vanilla import classes_of
from spurious_utils.train._randomness import CPU


def predict(
    model: nn.Module, X: Rows | Dataset, *, batch_size: int = 500, workers: int = 0
) -> NDArray[np.int64]:
    """Return the class of each row. The model runs in evaluation mode, and is left as it was.

    ``X`` is an array, a tensor, a table, or a Dataset with or without labels, which ``workers``
    extra processes read. A table's columns are matched by name to those that ``fit`` saw.

    Examples
    --------
    >>> predict(nn.Identity(), [[0.2, 0.9], [0.7, 0.1]])
    array([1, 0])
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not a {type(model).__name__}.")
    check_count("batch_size", batch_size)
    check_count("workers", workers, least=0)
    if isinstance(X, Dataset):
        stream = Stream(X, model, workers, labelled=False)
        batches = stream.batches(torch.arange(len(stream)).split(batch_size), CPU)
        return torch.cat([classes_of(model, batch.x) for batch in batches]).numpy()
    inputs = read_inputs(read_table(X, model), model)
    return torch.cat([classes_of(model, x) for x in inputs.split(batch_size)]).numpy()
