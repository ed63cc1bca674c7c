"""A certificate as a page for a reviewer, and as JSON for a program."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from spurious_utils import _pages as pages
from spurious_utils.data_bias._problem.targeting import values_in
from spurious_utils.data_bias._problem.training_set import TrainingSet
from spurious_utils.data_bias.bias import Between, Bias, Term
from spurious_utils.data_bias.model import Subject
from spurious_utils.data_bias.witness import Witness

FORMAT, FORMAT_VERSION = "spurious-utils certificate", 1
_ROWS_SHOWN, _GROUPS_SHOWN = 10, 50
_FEARS = {"Missing": "missing", "Flip": "wrongly labelled", "Fake": "made up"}
_MEANINGS = {
    "certified": "Proved to keep its prediction on every training set that the bias allows.",
    "refuted": "One such training set changes its prediction. A refit confirmed that.",
    "unknown": "Neither was shown. Treat it as unsafe.",
}
_NOT_COVERED = (
    "Whether a prediction is right or fair. A prejudice that most labels share is certified too.",
    "Any other bias, or a larger one. The budget is the author's assumption, and not a finding.",
    "Any other learner or settings, or the choice of these by trying several on the same data.",
    "Preparation that was fitted to the rows beforehand, such as filling cells with a median.",
    "Whether a witness is real. It is a worst case that the bias allows, and accuses no row.",
)


@dataclass(frozen=True)
class Certificate:
    """What is saved. ``rows`` is the result's ``to_frame()``, and ``groups`` its ``by_group``."""

    bias: Bias
    subject: Subject
    rows: pd.DataFrame
    witnesses: dict[Witness, int]
    groups: pd.DataFrame
    notes: list[str]
    limit_reached: bool

    @property
    def counts(self) -> dict[str, int]:
        return {verdict: int((self.rows["verdict"] == verdict).sum()) for verdict in _MEANINGS}

    def record(self) -> pages.Record:
        train, rows = self.subject.train, self.rows.drop(columns="change")
        rows.insert(0, "index", rows.index.to_flat_index())
        figures = self.groups.to_dict("records")
        content = {
            "bias": {
                "text": repr(self.bias),
                "terms": [_term_record(term, train) for term in self.bias.terms],
            },
            "learner": {
                "text": self.subject.title,
                "steps": [_settings(step) for _, step in self.subject.model.steps[1:]],
            },
            "training_set": {
                "rows": len(train.y),
                "columns": [column.name for column in train.encoding.columns],
                "ignored": _ignored(train),
                "classes": train.classes,
                "sha256": _fingerprint(train),
            },
            "counts": self.counts,
            "limit_reached": self.limit_reached,
            "notes": self.notes,
            "group_by": list(self.groups.index.names),
            "groups": [
                {"group": key, **line}
                for key, line in zip(_keys(self.groups), figures, strict=True)
            ],
            "rows": rows.rename(columns={"prediction after": "prediction_after"}),
            "witnesses": [{"number": n, **one._record()} for one, n in self.witnesses.items()],
            "versions": pages.versions(),
        }
        return pages.Record(FORMAT, FORMAT_VERSION, content)

    def page(self) -> pages.Page:
        counts, total = self.counts, len(self.rows)
        verdict = [
            f"{counts['certified']:,} of {total:,} predictions are proved to withstand the bias.",
            f"Refuted: {counts['refuted']:,}. Unknown: {counts['unknown']:,}.",
            *self.notes,
        ]
        shares = {
            f"{name.capitalize()}: {_percent(count / total)}": _MEANINGS[name]
            for name, count in counts.items()
        }
        sections = {
            "What was tested": [pages.facts(self._facts())],
            "Verdicts": [pages.facts(shares), *self._group_table()],
            "Refuted rows": self._refuted_rows(),
            "What this does not cover": [pages.bullets(_NOT_COVERED)],
            "Versions": [pages.facts(pages.versions())],
        }
        return pages.Page("Certificate against biased training data", verdict, sections)

    def _facts(self) -> dict[str, object]:
        train, model = self.subject.train, " ".join(repr(self.subject.model[-1]).split())
        facts = {
            "The bias": pages.bullets(_in_words(term, train) for term in self.bias.terms),
            "In code": repr(self.bias),
            "The learner": self.subject.title,
            "Its model": None if model == self.subject.title else model,
            "Training rows": f"{len(train.y):,}, with the SHA-256 {_fingerprint(train)}",
            "Classes": _listed(train.classes.tolist()),
            "Columns": _listed([column.name for column in train.encoding.columns]),
            "Withheld columns": _listed(_ignored(train)),
        }
        return {name: fact for name, fact in facts.items() if fact}

    def _group_table(self) -> list[pages.Html]:
        sizes = self.groups["rows"].rank(method="first", ascending=False)
        groups = self.groups[(sizes <= _GROUPS_SHOWN).to_numpy()]
        shown = groups.drop(columns="rows").map(_percent)
        shown["certified"] += " (" + shown["low"] + " to " + shown["high"] + ")"
        table = shown.assign(rows=groups["rows"].map("{:,}".format))[["rows", *_MEANINGS]]
        table.index = pd.Index(map(_listed, _keys(groups)), name=_listed(groups.index.names))
        note = "In brackets is a 95% interval, which allows for the sampling of the test rows."
        if len(groups) < len(self.groups):
            note += f" These are the {len(groups)} largest of {len(self.groups):,} groups."
        return [pages.table(table), pages.paragraph(note)]

    def _refuted_rows(self) -> list[pages.Html]:
        refuted = self.rows[self.rows["verdict"] == "refuted"]
        if refuted.empty:
            return []
        table = refuted[["prediction", "change", "prediction after"]].head(_ROWS_SHOWN)
        table.index = pd.Index(map(_listed, _keys(table)), name=table.index.name or "test row")
        note = (
            f"The first {len(table)} of {len(refuted):,}, each with the number of training rows "
            "to change. The JSON form of this certificate lists those rows."
        )
        return [pages.paragraph(note), pages.table(table)]


def _term_record(term: Term, train: TrainingSet) -> dict[str, object]:
    where = [
        {"column": train.encoding.name_of(key)}
        | (vars(wanted) if isinstance(wanted, Between) else {"values": values_in(wanted)})
        for key, wanted in (term.where or {}).items()
    ]
    return {
        "kind": type(term).__name__,
        "rows": term.budget(len(train.y)),
        "fraction": term.fraction,
        "where": where,
        "labels": None if term.label is None else values_in(term.label),
    }


def _in_words(term: Term, train: TrainingSet) -> str:
    conditions = [
        f"{train.encoding.name_of(key)} is "
        + (
            f"from {wanted.low} to {wanted.high}"
            if isinstance(wanted, Between)
            else _listed(values_in(wanted), " or ")
        )
        for key, wanted in (term.where or {}).items()
    ]
    if term.label is not None:
        conditions.append(f"the label is {_listed(values_in(term.label), ' or ')}")
    rows = term.budget(len(train.y))
    fear = f"Up to {rows:,} {'row is' if rows == 1 else 'rows are'} {_FEARS[type(term).__name__]}"
    return fear + (f", where {' and '.join(conditions)}." if conditions else ".")


def _settings(value: object) -> object:
    """Return an estimator as its class and all its settings, and likewise those within it."""
    if isinstance(value, BaseEstimator):
        settings = {name: _settings(one) for name, one in value.get_params(deep=False).items()}
        return {"class": type(value).__name__, "settings": settings}
    return [_settings(one) for one in value] if isinstance(value, list | tuple) else value


def _fingerprint(train: TrainingSet) -> str:
    """Digest the learner's columns and the labels, in order, whatever the test rows were."""
    table = train.encoding.decode(train.X)
    rows = table.to_csv(index=False, lineterminator="\n") + repr(train.classes[train.y].tolist())
    return hashlib.sha256(rows.encode(errors="backslashreplace")).hexdigest()


def _ignored(train: TrainingSet) -> list:
    return train.encoding.ignored.dropped if train.encoding.ignored else []


def _keys(table: pd.DataFrame) -> list[list]:
    return [list(key) if isinstance(key, tuple) else [key] for key in table.index]


def _listed(values: list, separator: str = ", ") -> str:
    return separator.join("(empty)" if pd.isna(value) is True else str(value) for value in values)


def _percent(share: float) -> str:
    """Round to a tenth, but never to 0% or 100% unless it is so."""
    exact = np.isclose(share, [0, 1], rtol=0, atol=1e-12).any()
    return f"{share if exact else min(max(share, 0.001), 0.999):.1%}"
