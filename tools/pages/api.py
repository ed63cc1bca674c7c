"""A Sphinx extension for the API page: it adapts docstrings, and folds all but their summaries."""

import re
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.ext import napoleon

_NAME = re.compile(r"(?<![`:\w])`([\w.]+)`(?!`)")
_BARS = re.compile(r"(``.*?``)|\|")
# Napoleon's own layout of attributes garbles a line that names two of them.
_LAYOUT: Any = napoleon.Config(
    napoleon_custom_sections=[("Attributes", "params_style")],
    napoleon_use_param=False,
    napoleon_use_rtype=False,
)


def adapt_docstring(
    app: Sphinx, kind: str, name: str, value: object, options: object, lines: list[str]
) -> None:
    """Read NumPy's style, link each name in single backticks, and keep the bars of |Θ|."""
    # As an extension, Napoleon would take the words before a colon for a property's type.
    lines[:] = napoleon.NumpyDocstring(lines, _LAYOUT, what="function").lines()
    in_example = False
    for index, line in enumerate(lines):
        in_example = bool(line.strip()) and (in_example or line.lstrip().startswith(">>>"))
        if not in_example:
            linked = _NAME.sub(r":py:obj:`.\1`", line)
            lines[index] = _BARS.sub(lambda found: found[1] or r"\|", linked)


def skip_made_up_member(
    app: Sphinx, kind: str, name: str, value: object, skip: bool, options: object
) -> bool | None:
    """Leave out a named tuple's fields, and the methods that scikit-learn adds to an estimator."""
    is_field = (value.__doc__ or "").startswith("Alias for field number")
    return True if is_field or re.fullmatch(r"set_\w+_request", name) else None


def fold_details(app: Sphinx, domain: str, kind: str, content: addnodes.desc_content) -> None:
    """Show an entry's signature and first paragraph, and fold the rest."""
    is_member = kind in ("attribute", "method", "property")
    if not is_member and len(content) > 1:
        content.insert(1, nodes.raw("", "<details><summary>Details</summary>", format="html"))
        content.append(nodes.raw("", "</details>", format="html"))


def setup(app: Sphinx) -> None:
    """Register this part."""
    app.connect("autodoc-process-docstring", adapt_docstring)
    app.connect("autodoc-skip-member", skip_made_up_member)
    app.connect("object-description-transform", fold_details)
