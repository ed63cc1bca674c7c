import shutil

import pytest
from bs4 import BeautifulSoup

from tools.build import build
from tools.refresh import refresh

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")]

PROSE = r"""**Lemma 1.1 (a name).** A **witness**, two **held-out** rows and a **thing**,
# with $x$, so
#
# $$
# a = b. \tag{1.1}
# $$
#
# By (1.1), Lemma 1.1 and Figure 1.1 of chapter 1, but not 9.5 (1.1), f(1.1), (1.2), `(1.1)` or
# Lemma 1.12. See [Wang and others, 2019](../book/bibliography.md),
# [Xing and Wang](../book/bibliography.md) and [the paper](../book/bibliography.md#wang-2022).
# More"""
PAGES = {
    "index": "# Front\nChapter 1 has (1.1), and chapters 12 and 1 have more. See lemma\n1.1, "
    "and Figures 1.1 to 1.3.",
    "notation": "# Glossary\n**Witness.** A change.\n\n**Held out (unseen).** Not trained on.",
    "bibliography": "# Works\n- Wang and Xing. *In 1999*. 2022.\n- Wang and Ge. *B*. 2019.\n"
    "- Xing and Wang. *C*. arXiv:1907.07174.",
}


@pytest.fixture(scope="module")
def site(sound_book, tmp_path_factory):
    book = shutil.copytree(sound_book, tmp_path_factory.mktemp("links") / "book")
    for name, text in PAGES.items():
        (book / "book" / f"{name}.md").write_text(text)
    with (book / "_toc.yml").open("a") as contents:
        contents.write("- file: book/notation\n- file: book/bibliography\n")
    script = book / "notebooks" / "01_small.py"
    text = script.read_text().replace("Some prose", PROSE)
    script.write_text(text.replace('["install"]', '["install", "hide-input"]'))
    refresh(script.with_suffix(""), prose_only=True)
    assert build(book, book / "_build", execute=False, strict=True, only=[])
    return book / "_build" / "html"


def article(site, name):
    return BeautifulSoup((site / f"{name}.html").read_bytes(), "html.parser").article


def links(page):
    return [(link.text, link["href"]) for link in page.select("p a")]


def test_names_link_to_their_places_and_nothing_else_does(site):
    assert links(article(site, "notebooks/01_small")) == [
        ("witness", "../book/notation.html#term-witness"),
        ("held-out", "../book/notation.html#term-held-out"),
        ("(1.1)", "#equation-1-1"),
        ("Lemma 1.1", "#lemma-1-1"),
        ("Figure 1.1", "#figure-1-1"),
        ("Wang and others, 2019", "../book/bibliography.html#wang-2019"),
        ("Xing and Wang", "../book/bibliography.html#xing"),
        ("the paper", "../book/bibliography.html#wang-2022"),
        ("(1.1)", "#equation-1-1"),
    ]
    assert links(article(site, "book/index")) == [
        ("Chapter 1", "../notebooks/01_small.html"),
        ("(1.1)", "../notebooks/01_small.html#equation-1-1"),
        ("1", "../notebooks/01_small.html"),
        ("lemma\n1.1", "../notebooks/01_small.html#lemma-1-1"),
        ("1.1", "../notebooks/01_small.html#figure-1-1"),
    ]


def test_the_places_hold_what_they_name(site):
    page = article(site, "notebooks/01_small")
    assert page.select_one("#equation-1-1 .eqno").text.startswith("(1.1)")
    assert "tag" not in page.select_one("#equation-1-1").text
    assert (
        page.select_one("#figure-1-1 img") and "See (1.1)." in page.select_one("#figure-1-1").text
    )
    assert page.select_one(".short-formula").text == r"\(x\)," and r"\(x\), so" in page.text
    assert "Ge" in article(site, "book/bibliography").select_one("#wang-2019").text


def test_a_fold_says_what_it_holds(site):
    assert "Installs the book's package" in article(site, "notebooks/01_small").summary.text


def test_a_figure_has_a_dark_copy(site):
    page = article(site, "notebooks/01_small")
    (name,) = page.select_one(".cell_output img")["class"]
    assert f'img.{name} {{ content: url("../_images/{name}.png")' in page.style.string
    assert (site / "_images" / f"{name}.png").exists()
