"""A result to hand to someone: one self-contained HTML page, or versioned JSON.

- ``markup``: paragraphs, tables and pictures. Whatever is not `Html` is escaped.
- ``page``: a `Page` of titled sections, with its style. It loads nothing and runs no script.
- ``record``: a `Record` of plain values, with the name and the version of its format.
- ``saving``: `save` writes one or the other, as the file's ending asks.
"""

from spurious_utils._pages.markup import (
    Html,
    bullets,
    facts,
    figure,
    paragraph,
    picture,
    table,
    tag,
)
from spurious_utils._pages.page import Page
from spurious_utils._pages.record import Record, versions
from spurious_utils._pages.saving import save

__all__ = [
    "Html",
    "Page",
    "Record",
    "bullets",
    "facts",
    "figure",
    "paragraph",
    "picture",
    "save",
    "table",
    "tag",
    "versions",
]
