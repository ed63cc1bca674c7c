"""A chapter's links to other pages, which are dead once the notebook travels alone.

The .py file and the build name pages by file. Once the book has an address, the .ipynb file, which
Colab opens, holds the published site's addresses instead, and notes that site in its metadata.
"""

import re
from collections.abc import Callable
from urllib.parse import urljoin

from nbformat import NotebookNode

SITE = "site"
_TO_A_FILE = re.compile(
    r"\[(?P<text>[^\[\]]*)\]\((?P<file>[\w./-]+)\.(?:ipynb|md)(?P<anchor>#[\w-]+|)\)"
)


def site_address(repository: str | None) -> str:
    """Return where GitHub Pages serves a repository, or nothing for any other address."""
    parts = re.fullmatch(r"https://github\.com/([\w-]+)/([\w.-]+)/?", repository or "")
    if not parts:
        return ""
    host = f"{parts[1].lower()}.github.io"
    return f"https://{host}/" if parts[2].lower() == host else f"https://{host}/{parts[2]}/"


def point_at_site(notebook: NotebookNode, site: str) -> None:
    """Turn links to files into links to the published site, if there is one."""

    def published(link: re.Match[str]) -> str:
        page = urljoin(f"{site}notebooks/", f"{link['file']}.html")
        return f"[{link['text']}]({page}{link['anchor']})"

    if site:
        _replace(notebook, _TO_A_FILE, published)
        notebook.metadata[SITE] = site


def point_at_files(notebook: NotebookNode) -> None:
    """Undo `point_at_site`."""
    if site := re.escape(notebook.metadata.pop(SITE, "")):
        _replace(notebook, re.compile(rf"\]\({site}notebooks/([\w-]+)\.html"), r"](\1.ipynb")
        _replace(notebook, re.compile(rf"\]\({site}([\w/-]+)\.html"), r"](../\1.md")


def drop_links_to_files(notebook: NotebookNode) -> None:
    """Keep only the words of each link to a file."""
    _replace(notebook, _TO_A_FILE, r"\g<text>")


def _replace(
    notebook: NotebookNode, old: re.Pattern[str], new: str | Callable[[re.Match[str]], str]
) -> None:
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = old.sub(new, cell.source)
