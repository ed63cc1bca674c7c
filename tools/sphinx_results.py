"""A Sphinx extension that prints recorded results, so that no page holds a typed-in figure."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from docutils import nodes
from docutils.statemachine import StringList
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from spurious_utils.experiments import Result, load_result
from spurious_utils.experiments.command import available_runs
from tools.front_picture import FrontPicture
from tools.sphinx_claims import Claim, ClaimTally, fill_tally


class ResultTable(SphinxDirective):
    """``{result-table} RUN [TABLE]``: a result file's table, with its command and hardware."""

    required_arguments = 1
    optional_arguments = 1
    final_argument_whitespace = True

    def run(self) -> list[nodes.Node]:
        run, name = [*self.arguments, "summary"][:2]
        try:
            result = load_result(run)
        except (OSError, ValueError) as error:
            raise self.error(str(error)) from error
        if name not in result.tables:
            raise self.error(f"{run} has no table {name!r}. It has {sorted(result.tables)}.")
        return [_table(result.tables[name]), _origin(result)]


class AvailableRuns(SphinxDirective):
    """``{available-runs}``: a section for each long run, from its module's docstring."""

    def run(self) -> list[nodes.Node]:
        sections: list[nodes.Node] = []
        for name, description in available_runs().items():
            section = nodes.section("", nodes.title(text=name), ids=[f"run-{name}"])
            self.state.nested_parse(StringList(description.splitlines()), 0, section)
            try:
                section += _origin(load_result(name))
            except FileNotFoundError:
                section += nodes.paragraph(text="No result of this run ships with the package.")
            sections.append(section)
        return sections


def _origin(result: Result) -> nodes.paragraph:
    hardware = result.hardware
    seeds = f" Seeds: {', '.join(map(str, result.seeds))}." if result.seeds else ""
    facts = (
        f" at commit {result.commit}, on {hardware['processor']} "
        f"({hardware['system']}; cores: {hardware['cores']}, threads: {hardware['threads']})."
        + seeds
    )
    parts = [nodes.Text("Recorded by "), nodes.literal(text=result.command), nodes.Text(facts)]
    return nodes.paragraph("", "", *parts, classes=["result-origin"])


def _table(frame: pd.DataFrame) -> nodes.table:
    numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]

    def row(texts: Iterable[str]) -> nodes.row:
        entries = [
            nodes.entry("", nodes.paragraph(text=text), classes=["text-right"] * right)
            for text, right in zip(texts, numeric, strict=True)
        ]
        return nodes.row("", *entries)

    group = nodes.tgroup("", *(nodes.colspec(colwidth=1) for _ in numeric), cols=len(numeric))
    group += nodes.thead("", row(frame.columns))
    group += nodes.tbody("", *map(row, frame.apply(_texts).itertuples(index=False)))
    return nodes.table("", group, classes=["colwidths-auto", "recorded"])


def _texts(column: pd.Series) -> pd.Series:
    """Write a column, with the fewest decimals that move none of its numbers by over 0.01%."""
    if pd.api.types.is_bool_dtype(column):
        return column.map({True: "yes", False: "no"})
    written: Callable[..., str]
    if pd.api.types.is_float_dtype(column):
        places = (d for d in range(6) if np.allclose(column.round(d), column, 1e-4, equal_nan=True))
        written = f"{{:,.{next(places, 6)}f}}".format
    else:
        written = "{:,}".format if pd.api.types.is_integer_dtype(column) else str
    texts = column.map(written, na_action="ignore").fillna("–")
    return texts.replace(" s$", "\xa0s", regex=True)  # The unit stays beside its number.


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the extension."""
    app.add_directive("result-table", ResultTable)
    app.add_directive("available-runs", AvailableRuns)
    app.add_directive("claim", Claim)
    app.add_directive("claim-tally", ClaimTally)
    app.add_directive("front-picture", FrontPicture)
    app.connect("doctree-read", fill_tally)
    app.add_css_file("claims.css")
    return {"parallel_read_safe": True}
