import json
import subprocess

import pytest
from bs4 import BeautifulSoup

from tools.address import address_from_git, public_address, set_address
from tools.build import build
from tools.chapters.checks import chapter_problems
from tools.chapters.site_links import site_address
from tools.layout import read_config
from tools.refresh import refresh

URL = "https://github.com/Owner/my.book"
LINKS = (
    "[Front](../book/index.md), [here](01_small.ipynb#a-chapter), [far](https://example.org/a.md)"
)
pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")


@pytest.mark.parametrize(
    "given",
    [
        f"{URL}/",
        f"{URL}.git\n",
        "github.com/Owner/my.book",
        "git@github.com:Owner/my.book.git",
        "ssh://git@github.com/Owner/my.book",
        "https://user:secret@github.com/Owner/my.book.git",
    ],
)
def test_each_form_of_an_address_gives_the_public_one(given):
    assert public_address(given) == URL


@pytest.mark.parametrize(
    "given", ["/a/folder", "https://u:secret@example.org/a/b", f"{URL}/tree/x"]
)
def test_any_other_address_is_refused_and_not_repeated(given):
    with pytest.raises(SystemExit, match="no repository on GitHub") as refusal:
        public_address(given)
    assert "secret" not in str(refusal.value)


def test_the_site_of_a_project_and_of_an_owner():
    assert site_address(URL) == "https://owner.github.io/my.book/"
    assert site_address("https://github.com/Owner/Owner.github.io") == "https://owner.github.io/"


def test_git_supplies_the_address(tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    with pytest.raises(SystemExit, match="no remote named origin"):
        address_from_git(tmp_path)
    subprocess.run(["git", "remote", "add", "origin", URL], cwd=tmp_path, check=True)
    assert public_address(address_from_git(tmp_path)) == URL


def built_and_downloaded(book):
    assert build(book, book / "_build", execute=False, strict=True, only=[])
    site = book / "_build" / "html"
    page = BeautifulSoup((site / "notebooks/01_small.html").read_bytes(), "html.parser")
    download = json.loads((site / "_sources/notebooks/01_small.ipynb").read_bytes())
    links = [link["href"] for link in page.select("article section > p a")]
    return links, "".join(download["cells"][0]["source"])


@pytest.mark.slow
def test_setting_the_address_runs_nothing_and_leaves_no_dead_link(book, chapter, edit, monkeypatch):
    monkeypatch.setattr("tools.refresh._execute", lambda *_: pytest.fail("A chapter ran."))
    edit("Some prose", LINKS, ".py")
    refresh(chapter, prose_only=True)
    set_address(book, "")
    links, prose = built_and_downloaded(book)
    assert links[0] == "../book/index.html" and "Front, here, [far](https" in prose

    for url in ["https://github.com/Owner/moved", URL]:
        set_address(book, url)
    assert read_config(book)["repository"]["url"] == URL and chapter_problems(chapter) == []
    script, notebook = (chapter.with_suffix(end).read_text() for end in (".py", ".ipynb"))
    assert LINKS in script and f"git+{URL}@main" in script and "error 0.91" in notebook
    assert "moved" not in script + notebook
    same_links, prose = built_and_downloaded(book)
    assert same_links == links
    assert "[Front](https://owner.github.io/my.book/book/index.html)" in prose
    assert "(https://owner.github.io/my.book/notebooks/01_small.html#a-chapter)" in prose


def test_nothing_is_written_while_a_chapter_must_run(book, edit):
    before = (book / "_config.yml").read_text()
    edit("1000", "2000", ".py")
    with pytest.raises(SystemExit, match="Nothing was changed.*01_small"):
        set_address(book, URL)
    assert (book / "_config.yml").read_text() == before
