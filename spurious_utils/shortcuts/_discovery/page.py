"""A discovery as a page for someone who has not read the book, and as JSON for a program."""

import pandas as pd

from spurious_utils._pages import (
    Html,
    Page,
    Record,
    bullets,
    facts,
    figure,
    paragraph,
    table,
    versions,
)
from spurious_utils.shortcuts._discovery.findings import Findings

FORMAT_VERSION = 1
_DRAWN = 10


def page(found: Findings) -> Page:
    sections = {
        "What was tested": _what_was_tested(found),
        "What the model relies on": _reliance(found),
        "Where its errors gather": _slices(found),
        "Proxies": _proxies(found),
        "What this does not cover": [bullets([*_limits(found), *found.notes()])],
        "Versions": [facts(versions())],
    }
    return Page("A search for shortcuts", found.verdict(), sections)


def record(found: Findings) -> Record:
    content = {
        "model": found.model,
        "candidates": f"{found.candidates.noun}s",
        "rows": found.rows,
        "choosing_rows": found.halves[0],
        "confirming_rows": found.halves[1],
        "probed_rows": found.probed,
        "labelled": found.labelled,
        "error": found.error if found.labelled else None,
        "delta": found.delta,
        "floor": found.floor,
        "seed": found.seed,
        "predictions": found.predictions,
        "reliance": _named(found.reliance),
        "slices": _named(found.slices),
        "proxies": None if found.proxies is None else _named(found.proxies),
        "verdict": found.verdict(),
        "notes": found.notes(),
        "versions": versions(),
    }
    return Record("discovery", FORMAT_VERSION, content)


def _named(lines: pd.DataFrame) -> pd.DataFrame:
    return lines.reset_index(names="name")


def _what_was_tested(found: Findings) -> list[Html]:
    about = paragraph(
        "A shortcut is a cue that predicts the label in the data at hand, but is not what the "
        "label means. This search lists suspects. One random half of the rows chose them, and the "
        "other half tested them, so that a fluke of the first half is not reported as a finding."
    )
    error = f"{found.error:.1%} of the confirming rows are wrong as they stand"
    tested = {
        "Model": found.model,
        "Rows": "{:,} to choose, and {:,} to confirm".format(*found.halves),
        "Error": error if found.labelled else "unknown, since no labels were given",
        "Candidates": f"{len(found.reliance):,} {found.candidates.noun}s",
        "Shortlisted": len(found.tested),
        "Predictions": f"{found.predictions:,}",
        "Seed": found.seed,
    }
    return [about, facts(tested)]


def _reliance(found: Findings) -> list[Html]:
    import matplotlib.pyplot as plt

    from spurious_utils.shortcuts._discovery.figure import plot_reliance

    drawing = plot_reliance(found, _DRAWN, None)
    plt.close(drawing)
    about = paragraph(
        f"{found.candidates.method} Reliance is the share of right answers that then turned wrong. "
        f"Confirmed means that the true share is above {100 * found.floor:g}%. That test, and each "
        f"interval, rest on {found.probed:,} right answers of the confirming half alone."
    )
    caption = "The strongest reliances. Each line shows the range that sampling leaves open."
    return [about, figure(drawing, caption), table(found.reliance_in_words())]


def _slices(found: Findings) -> list[Html]:
    if not found.labelled:
        return []
    if found.slices.empty:
        return [paragraph("No condition stood out in the choosing half, so none was tested.")]
    about = paragraph(
        "Each slice is the rows of one true class that meet a condition. Confirmed means that the "
        "model errs more often there than elsewhere in that class. The cause may be a shortcut, or "
        "those rows may simply be hard."
    )
    return [about, table(found.slices_in_words())]


def _proxies(found: Findings) -> list[Html]:
    if (lines := found.proxies_in_words()) is None:
        return []
    about = paragraph(
        "A proxy gives away a named column, so a model can use that column without seeing it. "
        "Balanced accuracy is the mean of the accuracies where the statement holds and where it "
        "does not. Confirmed means that it is above the 50% of a guess."
    )
    return [about, table(lines)]


def _limits(found: Findings) -> list[str]:
    return [
        "What is not confirmed is not ruled out. More rows may confirm it.",
        found.candidates.blind_spot,
        "Reliance comes from one change to each row, so the worst change can flip more. An audit "
        "of a suspect measures that.",
        "Near copies, or several rows of one person, make the stated error rate too low.",
    ]
