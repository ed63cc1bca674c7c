"""Find the verifier that can read a model."""

from typing import Self

import numpy as np

from spurious_utils.shortcuts import _batch
from spurious_utils.shortcuts._models.base import Classifier
from spurious_utils.shortcuts._models.estimator import EstimatorClassifier
from spurious_utils.shortcuts._models.module import ModuleClassifier
from spurious_utils.shortcuts._sets.columns import read_numbers, write_numbers
from spurious_utils.shortcuts._sets.region import Region
from spurious_utils.shortcuts._verifiers.base import Findings, Stage, Task, Verifier
from spurious_utils.shortcuts._verifiers.ensembles.verifier import EnsembleVerifier
from spurious_utils.shortcuts._verifiers.head import MISREAD, Feed, Head, Opaque, roundoff_of
from spurious_utils.shortcuts._verifiers.pipelines import read_pipeline
from spurious_utils.shortcuts._verifiers.relu.verifier import ReluVerifier


class UnusedColumns(Verifier):
    """Any head at all, if the pipeline drops every spurious column before it."""

    @classmethod
    def read(cls, head: Head, sample: Task) -> Self | None:
        return None if len(head.feed.column) else cls(head)

    def stages(self, region: Region, *, has_time: bool) -> list[Stage]:
        return [Stage("columns unused", lambda task, _: Findings(np.ones(len(task.X), bool)))]


VERIFIERS: list[type[Verifier]] = [UnusedColumns, EnsembleVerifier, ReluVerifier]


def choose_verifier(classifier: Classifier, members: _batch.Batch, region: Region) -> Verifier:
    """Read the model and check the reading on these members of the region, or raise `Opaque`."""
    if isinstance(classifier, ModuleClassifier):
        inputs = classifier.inputs(members)
        if not _batch.is_floating(inputs):
            raise Opaque("the module takes whole numbers")
        roundoff = roundoff_of(_batch.library(inputs).finfo(inputs.dtype).eps)
        head = Head(classifier.model, classifier.inputs, Feed.direct(region.columns), roundoff)
    elif isinstance(classifier, EstimatorClassifier):
        head = read_pipeline(classifier, members, region.columns)
    else:
        raise Opaque("a plain function cannot be looked into")
    sample = Task(members, region, classifier.predict(members))
    for kind in VERIFIERS:
        if verifier := kind.read(head, sample):
            if len(head.feed.column) and not _feed_agrees(head, members, region):
                raise Opaque(MISREAD)
            return verifier
    raise Opaque(
        f"this {type(head.model).__name__} is no linear model, ReLU network or known sum of trees"
    )


def _feed_agrees(head: Head, members: _batch.Batch, region: Region) -> bool:
    feed = head.feed
    values = _batch.to_numpy(read_numbers(members, region.columns)).astype(np.float64)
    found = head.features(members).astype(np.float64)
    centred = write_numbers(members, region.columns, region.centre)
    expected = head.features(centred).astype(np.float64)
    scaled = feed.slope * values[:, feed.source]
    expected[:, feed.column] = scaled + feed.offset
    size = abs(np.nan_to_num(expected))
    size[:, feed.column] = abs(scaled) + feed.offset_size
    tolerance = 2 * feed.roundings * head.roundoff * size
    return bool(((abs(found - expected) <= tolerance) | np.isnan(found) & np.isnan(expected)).all())
