"""Formulas that keep their number and their punctuation in sight on a narrow screen."""

import re

from docutils import nodes
from sphinx.application import Sphinx

_TAG = re.compile(r"\\tag\{([^}]*)\}")
_PUNCTUATION = re.compile(r"[.,;:?)]+")
_SHORT = 24  # Characters of TeX. Such a formula fits any line, so it never has to scroll.


def lift_numbers(app: Sphinx, doctree: nodes.document) -> None:
    """Take a formula's one number out of its TeX, so that it can drop below the formula."""
    for formula in doctree.findall(nodes.math_block):
        tex = formula.astext()
        if len(numbers := _TAG.findall(tex)) == 1 and formula["ids"]:
            formula["number"] = numbers[0]
            formula[:] = [nodes.Text(_TAG.sub("", tex))]


def hold_punctuation(app: Sphinx, doctree: nodes.document) -> None:
    """Keep a line from starting with the comma that follows a short formula."""
    for formula in list(doctree.findall(nodes.math)):
        if len(formula.astext()) > _SHORT:
            continue
        together = nodes.inline("", "", formula.deepcopy(), classes=["short-formula"])
        after = formula.next_node(descend=False, siblings=True)
        if isinstance(after, nodes.Text) and (marks := _PUNCTUATION.match(after)):
            together += nodes.Text(marks[0])
            place = formula.parent.index(formula)
            formula.parent[place + 1] = nodes.Text(after[marks.end() :])
        formula.replace_self(together)


def setup(app: Sphinx) -> None:
    """Register this part. It runs after `anchors`, which reads the numbers from the TeX."""
    app.connect("doctree-read", lift_numbers, priority=600)
    app.connect("doctree-read", hold_punctuation, priority=600)
