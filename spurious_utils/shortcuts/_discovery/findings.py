"""The tables that `discover` fills, and how to put them into words."""

from dataclasses import dataclass

import pandas as pd

from spurious_utils.shortcuts._discovery.candidates.base import Candidates

NOT_YET_SPURIOUS = (
    "Reliance is not yet spuriousness. A good model relies on the real evidence too, and only "
    "someone who knows the task can say which of these should not matter."
)
_NAMED_IN_A_SENTENCE = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class Findings:
    candidates: Candidates
    reliance: pd.DataFrame
    slices: pd.DataFrame
    proxies: pd.DataFrame | None
    model: str
    model_notes: tuple[str, ...]
    labelled: bool
    rows: int  # All that were given. The two halves may be a sample of them.
    halves: tuple[int, int]
    probed: int  # The right rows of the confirming half that met the probes.
    error: float
    predictions: int
    delta: float
    floor: float
    seed: int

    @property
    def tested(self) -> pd.DataFrame:
        return self.reliance.dropna(subset="reliance")

    def verdict(self) -> list[str]:
        guarantee = (
            f"The chance that any confirmed finding is false is at most {100 * self.delta:g}%, if "
            "the rows are independent and played no part in training or choosing the model."
        )
        if self.candidates.has_donors:
            guarantee += (
                " That is for replacements drawn from the choosing half. If a value is very rare, "
                "other replacements could give another answer."
            )
        sentences = [self._about_reliance(), self._about_slices(), *self._about_proxies()]
        return [*sentences, guarantee, NOT_YET_SPURIOUS]

    def notes(self) -> list[str]:
        """Say what was left out, or limits the result."""
        notes, things = list(self.model_notes), f"{self.candidates.noun}s"
        if sum(self.halves) < self.rows:
            notes.append(
                f"The limits allowed a random sample of {sum(self.halves):,} of the "
                f"{self.rows:,} rows."
            )
        if untried := len(self.candidates.names) - len(self.reliance):
            notes.append(f"{untried:,} {things} were never tried alone. Raise max_predictions.")
        if self.reliance["confirmed"].sum() == len(self.tested) < len(self.reliance):
            notes.append(f"All {things} that were tested are confirmed. Raise shortlist for more.")
        return notes

    def reliance_in_words(self) -> pd.DataFrame:
        tested = self.tested
        ends = zip(tested["low"], tested["high"], strict=True)
        columns = {
            "reliance": tested["reliance"].map(percent),
            f"{100 * (1 - self.delta):g}% interval": [f"{a:.1%} to {b:.1%}" for a, b in ends],
        }
        return _with_verdicts(columns, tested)

    def slices_in_words(self) -> pd.DataFrame:
        columns = {
            "class": self.slices["label"],
            "rows": self.slices["rows"],
            "error": self.slices["error"].map(percent),
            "elsewhere": self.slices["error_elsewhere"].map(percent),
        }
        return _with_verdicts(columns, self.slices)

    def proxies_in_words(self) -> pd.DataFrame | None:
        if self.proxies is None:
            return None
        accuracy = self.proxies["balanced_accuracy"].map(percent)
        columns = {"predicts": self.proxies["predicts"], "balanced accuracy": accuracy}
        return _with_verdicts(columns, self.proxies)

    def _about_reliance(self) -> str:
        confirmed = self.reliance.index[self.reliance["confirmed"]]
        if not len(confirmed):
            return f"No reliance on any {self.candidates.noun} is confirmed, which rules none out."
        names = ", ".join(f"“{name}”" for name in confirmed[:_NAMED_IN_A_SENTENCE])
        more = len(confirmed) - _NAMED_IN_A_SENTENCE
        return f"The model relies on {names}{f' and {more} more' if more > 0 else ''}."

    def _about_slices(self) -> str:
        if not self.labelled:
            return "No labels were given, so its own answers count as right, and no error is seen."
        confirmed = self.slices[self.slices["confirmed"]]
        if confirmed.empty:
            return "No slice is confirmed in which its errors gather."
        first = next(confirmed.itertuples())
        return (
            f"Its errors gather most clearly in class {first.label}, in the slice {first.Index}: "
            f"{first.error:.0%} are wrong, against {first.error_elsewhere:.0%} in the rest of "
            "that class."
        )

    def _about_proxies(self) -> list[str]:
        if self.proxies is None:
            return []
        confirmed = self.proxies[self.proxies["confirmed"]]
        if confirmed.empty:
            return ["No single proxy is confirmed. Several columns together may still be one."]
        first = next(confirmed.itertuples())
        return [
            f"The best proxy is “{first.Index}”. It predicts {first.predicts} with a balanced "
            f"accuracy of {first.balanced_accuracy:.0%}, where chance gives 50%."
        ]


def percent(share: float) -> str:
    return "no rows" if pd.isna(share) else f"{share:.1%}"


def _with_verdicts(columns: dict[str, object], table: pd.DataFrame) -> pd.DataFrame:
    verdicts = table["confirmed"].map({True: "yes", False: "no"})
    return pd.DataFrame(columns | {"confirmed": verdicts}, index=table.index)
