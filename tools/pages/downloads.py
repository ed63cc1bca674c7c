"""The ways in which a chapter leaves the site: its Colab button, and its download."""

from pathlib import Path

import nbformat
from sphinx.application import Sphinx
from sphinx.config import Config

from tools.chapters.site_links import drop_links_to_files, point_at_files

_COLAB = "https://colab.research.google.com"


def add_repository_buttons(app: Sphinx, config: Config) -> None:
    """Show the Colab and repository buttons only once there is a repository to point at."""
    options = config.html_theme_options
    if options.get("repository_url"):
        options["use_repository_button"] = True
        options["launch_buttons"]["colab_url"] = _COLAB


def keep_links_within_this_build(app: Sphinx, page: str, source: list[str]) -> None:
    """Read a notebook's links to the published site as links to files, which the build checks."""
    if str(app.env.doc2path(page)).endswith(".ipynb"):
        notebook = nbformat.reads(source[0], as_version=4)
        point_at_files(notebook)
        source[0] = nbformat.writes(notebook)


def rewrite_downloads(app: Sphinx, error: Exception | None) -> None:
    """Take the links that would be dead out of each notebook that the site offers."""
    for file in Path(app.outdir).glob("_sources/notebooks/*.ipynb"):
        notebook = nbformat.read(file, as_version=4)
        drop_links_to_files(notebook)
        nbformat.write(notebook, file)


def setup(app: Sphinx) -> None:
    """Register this part."""
    app.connect("config-inited", add_repository_buttons)
    app.connect("source-read", keep_links_within_this_build)
    app.connect("build-finished", rewrite_downloads)
