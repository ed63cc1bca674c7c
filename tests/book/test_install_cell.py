import importlib.util
import subprocess

import pytest
from nbformat.v4 import new_code_cell, new_notebook

from tools.chapters.install_cell import install_source

URL = "https://github.com/OWNER/NAME"


@pytest.fixture
def installs(book, monkeypatch):
    """Run the install cell of a chapter with this code, and return what it asks pip for."""

    def run(code, missing):
        source = install_source(new_notebook(cells=[new_code_cell(code)]), book)
        asked = []
        with monkeypatch.context() as patch:
            patch.chdir(book / "notebooks")
            patch.setattr(importlib.util, "find_spec", lambda name: name not in missing)
            patch.setattr(subprocess, "run", lambda command, check: asked.extend(command[4:]))
            exec(source, {})
        return asked

    return run


def test_nothing_is_installed_when_nothing_is_missing(installs):
    assert installs("import numpy", missing=["torch"]) == []


def test_the_address_comes_from_the_setting(installs, set_repository):
    set_repository(URL + "/")
    assert installs("import numpy", ["spurious_utils"]) == [f"spurious-utils @ git+{URL}@main"]


@pytest.mark.parametrize(
    "code",
    [
        "import torch",
        "from spurious_utils.train import fit",
        "from spurious_utils import plots, train",
    ],
)
def test_a_torch_chapter_gets_the_extra(installs, set_repository, code):
    set_repository(URL)
    assert installs(code, ["foolbox"]) == [f"spurious-utils[torch] @ git+{URL}@main"]


def test_a_copy_of_the_book_comes_before_the_address(installs, set_repository, book):
    set_repository(URL)
    (book / "spurious_utils").mkdir()
    assert installs("", ["spurious_utils"]) == [f"spurious-utils @ {book.resolve().as_uri()}"]


def test_without_a_source_it_stops_and_never_tries_the_bare_name(installs, set_repository):
    set_repository("")
    with pytest.raises(ModuleNotFoundError, match="names no repository"):
        installs("", ["spurious_utils"])
