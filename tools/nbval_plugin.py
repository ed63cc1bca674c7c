"""A pytest plugin that makes nbval compare numbers within a tolerance.

nbval alone can only demand equal text or mask the numbers, and a mask accepts any result.
"""

import os
import re
from functools import partial

import pytest
from nbformat import NotebookNode
from nbval.plugin import IPyNbCell

from tools.chapters.tolerance import first_difference
from tools.layout import KERNEL_ENVIRONMENT

_TEXT_TYPES = ("text/plain", "text/markdown", "text/latex", "text/html")
_MARKUP = re.compile(r"<(style|script)\b.*?</\1>|<[^>]*>", re.DOTALL)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Give each notebook cell our comparison."""
    for item in items:
        if isinstance(item, IPyNbCell):
            os.environ.update(KERNEL_ENVIRONMENT)
            item.compare_outputs = partial(_outputs_agree, item, _tolerance(item))


def _tolerance(item: IPyNbCell) -> float | None:
    for tag in item.cell.metadata.get("tags", []):
        if tag.startswith("tolerance"):
            if not re.fullmatch(r"tolerance-0(\.\d+)?", tag):
                raise pytest.UsageError(
                    f"{item.nodeid}: write the tag {tag!r} like tolerance-0.05, and below 1."
                )
            return float(tag.removeprefix("tolerance-"))
    return None


def _outputs_agree(
    item: IPyNbCell, tolerance: float | None, fresh: list[NotebookNode], stored: list[NotebookNode]
) -> bool:
    old, new = _as_text(stored), _as_text(fresh)
    difference = first_difference(old, new, tolerance)
    item.comparison_traceback = [str(difference), "--- stored", old, "--- fresh", new]
    return difference is None


def _as_text(outputs: list[NotebookNode]) -> str:
    texts = []
    for output in outputs:
        if output.get("name") == "stdout":
            texts.append(output.text)
        for kind, content in sorted(output.get("data", {}).items()):
            text = content if kind in _TEXT_TYPES else ""
            texts.append(f"[{kind}] {_MARKUP.sub(' ', text) if kind == 'text/html' else text}")
    return "\n".join(texts)
