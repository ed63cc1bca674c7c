"""Does a model lean on a shortcut? Spurious sets, and an audit that brackets c(θ).

One spurious set serves the audit and training. ``spurious.draw(X, rng)`` gives a random member
for each row, and `worst_member` gives the one that a torch module finds hardest. Both take
tensors on any device, and a NumPy generator.

- ``auditing`` runs an audit, ``classifier`` wraps its model, and ``report`` holds its result.
- ``_rows/`` feeds it blocks of rows, ``_models/`` asks the model, and ``_report/`` shows it.
- ``_sets/`` says what may change, ``_search/`` looks for flips, and ``_verifiers/`` rules them out.
- ``_discovery/`` looks for shortcuts that nobody named.
- ``domain_classifier`` estimates the divergence. ``_batch`` treats all kinds of rows alike.
"""

from spurious_utils.shortcuts._discovery.discovering import discover
from spurious_utils.shortcuts._discovery.result import Discovery
from spurious_utils.shortcuts._search.torch_attack import worst_member
from spurious_utils.shortcuts._sets.base import SpuriousSet
from spurious_utils.shortcuts._sets.combined import Combined, observed_set
from spurious_utils.shortcuts._sets.convex import Box, NormBall
from spurious_utils.shortcuts._sets.finite import Transforms, Values
from spurious_utils.shortcuts._sets.text import Append, Swap
from spurious_utils.shortcuts.auditing import audit
from spurious_utils.shortcuts.domain_classifier import divergence
from spurious_utils.shortcuts.report import AuditReport

__all__ = [
    "Append",
    "AuditReport",
    "Box",
    "Combined",
    "Discovery",
    "NormBall",
    "SpuriousSet",
    "Swap",
    "Transforms",
    "Values",
    "audit",
    "discover",
    "divergence",
    "observed_set",
    "worst_member",
]
