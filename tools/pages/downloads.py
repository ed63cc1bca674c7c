"""The ways in which a chapter leaves the site: its Colab button, and its download."""

import re
from pathlib import Path
from urllib.parse import urljoin

import nbformat
from sphinx.application import Sphinx
from sphinx.config import Config

_COLAB = "https://colab.research.google.com"
_LINK_TO_A_FILE = re.compile(
    r"\[(?P<text>[^\[\]]*)\]\((?P<file>[\w./-]+)\.(?:ipynb|md)(?P<anchor>#[\w-]+)?\)"
)


def add_repository_buttons(app: Sphinx, config: Config) -> None:
    """Show the Colab and repository buttons only once there is a repository to point at."""
    options = config.html_theme_options
    if options.get("repository_url"):
        options["use_repository_button"] = True
        options["launch_buttons"]["colab_url"] = _COLAB


def site_address(repository: str) -> str:
    """Return where GitHub Pages serves a repository, or nothing for any other address."""
    parts = re.fullmatch(r"https://github\.com/([\w-]+)/([\w.-]+)/?", repository)
    if not parts:
        return ""
    host = f"{parts[1].lower()}.github.io"
    return f"https://{host}/" if parts[2].lower() == host else f"https://{host}/{parts[2]}/"


def standing_alone(markdown: str, site: str) -> str:
    """Point a chapter's links at the published site. Without one, keep only their words."""

    def rewrite(link: re.Match[str]) -> str:
        page = urljoin(f"{site}notebooks/", f"{link['file']}.html")
        return f"[{link['text']}]({page}{link['anchor'] or ''})" if site else link["text"]

    return _LINK_TO_A_FILE.sub(rewrite, markdown)


def rewrite_downloads(app: Sphinx, error: Exception | None) -> None:
    """Make each notebook that the site offers work far from the other files."""
    site = site_address(app.config.html_theme_options.get("repository_url") or "")
    for file in Path(app.outdir).glob("_sources/notebooks/*.ipynb"):
        notebook = nbformat.read(file, as_version=4)
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = standing_alone(cell.source, site)
        nbformat.write(notebook, file)


def setup(app: Sphinx) -> None:
    """Register this part."""
    app.connect("config-inited", add_repository_buttons)
    app.connect("build-finished", rewrite_downloads)
