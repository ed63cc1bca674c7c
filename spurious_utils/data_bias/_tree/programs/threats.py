"""Settle the threats that the quick proof leaves to some rows, the easy ones first."""

from collections.abc import Generator, Iterable, Iterator

import numpy as np

from spurious_utils.data_bias._tree.programs.branch_and_bound import Outcome, Search
from spurious_utils.data_bias._tree.programs.paths import Threat, ThreatFinder
from spurious_utils.data_bias._tree.proof.walk import Walker
from spurious_utils.data_bias._tree.search.refits import Ledger

# Programs for each threat, round by round: easy witnesses often make a hard proof needless.
_ROUNDS = (12, 60, 600)
_PROGRAMS_FOR_A_PATH = 30


def settle_rows(
    walker: Walker, ledger: Ledger, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[None]:
    """Certify the rows whose threats can all be ruled out, and refute others on the way."""
    problem = walker.problem
    useful_bins: dict[bytes, list[int]] = {}

    def ruled_out(threat: Threat) -> Generator[None, None, bool]:
        outcome = yield from Search(ledger, threat, useful_bins, rng).run(_PROGRAMS_FOR_A_PATH)
        return outcome == Outcome.SETTLED

    finder = ThreatFinder(walker, ledger.open, ruled_out)
    threats: Iterable[Threat | None] = finder.threats(problem.root, problem.allowance, (), rows)
    stuck = np.zeros(len(ledger.open), dtype=bool)
    for programs in _ROUNDS:
        unfinished = []
        for threat in threats:
            if threat is not None and ledger.open[threat.rows].any():
                outcome = yield from Search(ledger, threat, useful_bins, rng).run(programs)
                if outcome == Outcome.UNFINISHED:
                    unfinished.append(threat)
                elif outcome == Outcome.STUCK:
                    stuck[threat.rows] = True
            yield
        threats, threatened = unfinished, stuck.copy()
        for threat in unfinished:
            threatened[threat.rows] = True
        ledger.certify(rows[~threatened[rows]])
