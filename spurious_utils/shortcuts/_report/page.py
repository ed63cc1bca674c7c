"""The audit as a page for a reviewer who has not read the book, and as JSON for a program."""

from decimal import ROUND_CEILING, ROUND_FLOOR

import pandas as pd

from spurious_utils import _pages as pages
from spurious_utils._pages import Html
from spurious_utils.shortcuts._report.evidence import Evidence
from spurious_utils.shortcuts._report.flips import Flips
from spurious_utils.shortcuts._report.wording import (
    FRESH_ROWS,
    assumptions,
    confidence,
    printed,
    rounded,
    terms_table,
    why_vacuous,
)

FORMAT, FORMAT_VERSION = "spurious-utils audit", 1
_VERDICTS = ("wrong", "flipped", "safe", "unknown")
_MOST_GROUPS = 40
_TERMS = (
    *("error", "c_lower", "c_upper", "phi", "delta", "bound", "exact"),
    *("divergence", "target_error", "q_lower", "q_upper"),
)


def make_record(report: Evidence, flips: Flips, groups: pd.DataFrame) -> pages.Record:
    setup = report._setup
    content = {
        "rows": len(report.verdict),
        "labelled": report.labelled,
        **{term: getattr(report, term) for term in _TERMS},
        "counts": {verdict: report._count(verdict) for verdict in _VERDICTS},
        "conditions": [f"The bound needs {FRESH_ROWS}.", *assumptions(report)],
        "notes": report.notes,
        "model": setup.model,
        "spurious": setup.changes,
        "settings": setup.settings,
        "versions": setup.versions,
        "grouped_by": list(groups.index.names),
        "groups": [
            {"group": name, **row}
            for name, row in zip(groups.index, groups.to_dict("records"), strict=True)
        ],
        "examples": [each._asdict() | {"change": each.change.exact} for each in flips.examples],
        "verdict": report.verdict,
    }
    return pages.Record(FORMAT, FORMAT_VERSION, content)


def make_page(report: Evidence, flips: Flips, groups: pd.DataFrame) -> pages.Page:
    sections = {
        "What was tested": _tested(report),
        "What happened to each case": _outcomes(report),
        "Examples": [flips._repr_html_()] if flips.examples else [],
        "Groups": _groups(report, groups),
        "Notes on this run": [pages.bullets(report.notes)] if report.notes else [],
        "What this does not cover": [pages.bullets(_limits(report))],
        "For the record": _record(report),
    }
    verdict = [*_verdict(report), *assumptions(report)]
    return pages.Page("Audit for spurious correlations", verdict, sections)


def _verdict(report: Evidence) -> list[str]:
    rows, flipped, unknown = len(report.verdict), report._count("flipped"), report._count("unknown")
    harm = "turns a right answer into a wrong one" if report.labelled else "alters the decision"
    change = "change that should not matter"
    if flipped:
        lines = [f"A {change} {harm} in {flipped:,} of {rows:,} cases ({report.c_lower:.1%})."]
    elif unknown:
        lines = [
            f"The audit is inconclusive: it found no {change} that {harm}, but some may exist."
        ]
    else:
        lines = [f"In these {rows:,} cases, none of the changes below {harm}."]
    if unknown:
        lines.append(
            f"It could not settle {unknown:,} of the cases, so the true share may be as high as "
            f"{printed(report, 'c_upper'):.1%}."
        )
    if report.bound == 1:
        return [*lines, f"It guarantees nothing about new cases, because {why_vacuous(report)}."]
    bounded = "answers will be wrong" if report.labelled else "decisions will change"
    return [
        *lines,
        f"On new cases from the same source, at most {printed(report, 'bound'):.1%} of the "
        f"{bounded}, however these changes are made. This holds with "
        f"{(100 * confidence(report)).normalize():f}% confidence, if the audited cases are "
        "independent, and played no part in training the model or in choosing it or the changes.",
    ]


def _tested(report: Evidence) -> list[Html]:
    answers = "with" if report.labelled else "without"
    cases = f"{len(report.verdict):,}, {answers} their right answers"
    return [
        pages.facts({"Model": report._setup.model, "Cases": cases}),
        pages.paragraph(
            "Whoever ran the audit declared that a case deserves the same answer after these "
            "changes. The audit then looked for one that makes the model answer differently."
        ),
        pages.bullets(report._setup.changes),
    ]


def _outcomes(report: Evidence) -> list[Html]:
    from spurious_utils.shortcuts._report.plot import plot_for_page

    right = "Right, but a" if report.labelled else "A"
    meanings = {
        "wrong": ("wrong", "The answer is wrong before any change."),
        "flipped": ("flipped", f"{right} change was seen to alter the answer."),
        "unknown": ("not settled", "No such change was found, and none was ruled out."),
        "safe": ("safe", "It is proved that none of the changes alters the answer."),
    }
    rows = {
        name: (f"{report._count(verdict):,}", meaning)
        for verdict, (name, meaning) in meanings.items()
        if report.labelled or verdict != "wrong"
    }
    caption = (
        "The guarantee is the length of the bar: every case that is not safe, and a margin for "
        "the luck of the sample. Shorter is better."
    )
    pieces = [
        pages.table(pd.DataFrame.from_dict(rows, orient="index", columns=["cases", "meaning"])),
        pages.figure(plot_for_page(report), caption),
    ]
    if report.target_error is not None:
        measured = f"{printed(report, 'target_error'):.1%}"
        pieces.append(pages.paragraph(f"On separate target cases, {measured} were wrong."))
    return pieces


def _groups(report: Evidence, groups: pd.DataFrame) -> list[Html]:
    shown = groups[groups["rows"].rank(method="first", ascending=False) <= _MOST_GROUPS]
    columns: dict[str, list[str]] = {"cases": [f"{rows:,}" for rows in shown["rows"]]}
    if report.labelled:
        columns["wrong"] = list(map(_interval, shown.error, shown.error_low, shown.error_high))
    columns["flipped"] = list(map(_interval, shown.c_lower, shown.c_low, shown.c_high))
    for name in shown.filter(like="predicts ").columns[:1]:
        columns[name] = [f"{share:.1%}" for share in shown[name]]
    names = [", ".join(map(str, key)) if isinstance(key, tuple) else key for key in shown.index]
    index = pd.Index(names, name=", ".join(shown.index.names))
    table = pd.DataFrame(columns, index, dtype=object)
    text = (
        "Under each share is its 95% interval, which is wide for a small group. The interval for "
        "flipped cases allows that all the unsettled ones flip too."
    )
    if len(shown) < len(groups):
        text += f" These are the {len(shown)} largest of {len(groups):,} groups."
    return [pages.table(table), pages.paragraph(text)]


def _interval(share: float, low: float, high: float) -> Html:
    ends = f"{100 * rounded(low, ROUND_FLOOR):.1f}–{100 * rounded(high, ROUND_CEILING):.1f}"
    return pages.tag("span", f"{share:.1%}", pages.tag("br"), pages.tag("small", ends))


def _limits(report: Evidence) -> list[str]:
    limits = [
        "Changes that are not listed above. The model may lean on other things too.",
        "Whether the listed changes really should not matter. That is a person's judgement.",
        "Any other difference in new cases, such as other people, places or times.",
        "What will happen in practice. The guarantee is for the worst of the changes.",
        "A model that answers at random. The audit looks for signs of that, but can miss them.",
    ]
    if report._setup.names_columns:
        limits.append(
            "Fairness. Other columns may be proxies that carry the same information, so a model "
            "that never flips can still treat groups very differently."
        )
    limits.append(
        "Changes to answers that are already wrong. They are counted as wrong, not as flipped."
        if report.labelled
        else "Whether the decisions are right. A model that is always wrong can be always safe."
    )
    return limits


def _record(report: Evidence) -> list[Html]:
    setup = report._setup
    settings = ", ".join(f"{name}={value}" for name, value in setup.settings.items())
    versions = ", ".join(f"{name} {version}" for name, version in setup.versions.items())
    return [
        pages.table(terms_table(report)),
        pages.paragraph("Limits are rounded on the safe side."),
        pages.facts({"Settings": settings, "Versions": versions}),
    ]
