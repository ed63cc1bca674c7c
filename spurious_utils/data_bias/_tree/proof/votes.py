"""Which classes could take a leaf from the predicted one."""

import numpy as np

from spurious_utils.data_bias._tree.compiled import lean_part
from spurious_utils.data_bias._tree.rules import ADD, FLIP, Rules


@lean_part
def wins_vote(rules: Rules, lead: float, label: int, rival: int) -> bool:
    """Say whether ``rival`` may beat ``label``, whose weighted count is ahead by ``lead``."""
    if rules.open_ties:
        return lead <= rules.tolerance
    return lead < 0 or (lead == 0 and rival < label)


@lean_part
def find_rivals(
    rules: Rules,
    counts: np.ndarray,
    allowance: np.ndarray,
    label: int,
    by_vote: bool,
    leads: np.ndarray,
) -> bool:
    """Say whether another class could win on one side; ``leads`` is infinite for all that can't.

    Unless the side is a leaf that goes ``by_vote``, any class that can be present might win.
    """
    weights, n_classes = rules.impurity.weights, len(counts)
    for rival in range(n_classes):
        leads[rival] = counts[rival]
    lost = 0
    for move in range(len(rules.kinds)):
        usable = 0
        for rival in range(n_classes):
            usable += allowance[move, rival]
        lost += allowance[move, label] if rules.kinds[move] != ADD else 0
        for rival in range(n_classes):
            if rules.kinds[move] == ADD:
                leads[rival] += allowance[move, rival]
            elif rules.kinds[move] == FLIP:
                leads[rival] += min(usable - allowance[move, rival], allowance[move, -1])

    found, fewest = False, (counts[label] - lost) * weights[label]
    for rival in range(n_classes):
        most = leads[rival] * weights[rival]
        wins = rival != label and most > 0
        wins = wins and (not by_vote or wins_vote(rules, fewest - most, label, rival))
        leads[rival] = fewest - most if wins else np.inf
        found = found or wins
    return found
