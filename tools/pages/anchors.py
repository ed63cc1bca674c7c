"""An anchor for each chapter, numbered equation, figure, theorem, term and reference."""

import re
from dataclasses import dataclass, field

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment

GLOSSARY = "book/notation"
BIBLIOGRAPHY = "book/bibliography"
NUMBER = r"(?:\d+|[A-Z])\.\d+"
KINDS = "Figure|Table|Definition|Proposition|Theorem|Lemma|Corollary|Example|Exercise|Project"
_YEAR = re.compile(r"(?<![\d:.–/])(?:19|20)\d\d(?![\d–]|\.\d)")


@dataclass(frozen=True)
class Anchor:
    """A place in the book. ``text`` is what stands there, and ``id`` is empty for a whole page."""

    page: str
    id: str
    text: str = ""


@dataclass
class Anchors:
    """The book's anchors, by the names that its text uses for them, in lower case."""

    numbered: dict[str, Anchor] = field(default_factory=dict)
    terms: dict[str, Anchor] = field(default_factory=dict)
    references: dict[str, Anchor] = field(default_factory=dict)


def anchors_of(env: BuildEnvironment) -> Anchors:
    """Return the anchors that the build has found so far."""
    return vars(env).setdefault("book_anchors", Anchors())


def term_names(heading: str) -> list[str]:
    """Return each name in a glossary heading: "Minimum supervision (MS)." has two."""
    names = re.split(r"[,()]", heading.removesuffix(".").replace("’", "'"))
    return [name.strip() for name in names if name.strip()]


def collect(app: Sphinx, doctree: nodes.document) -> None:
    """Give this page its anchors, and note them."""
    page, found = app.env.docname, anchors_of(app.env)
    if page == GLOSSARY:
        _mark_terms(doctree, found.terms)
    elif page == BIBLIOGRAPHY:
        _mark_references(doctree, found.references)
    elif chapter := re.match(r"notebooks/0?(\d+)_", page):
        found.numbered[f"chapter {chapter[1]}"] = Anchor(page, "")
        _mark_numbered(doctree, page, found.numbered)
    # Search puts a main entry of the index above every page that merely uses its words.
    entries = [
        ("single", name, anchor.id, "main", None)
        for name, anchor in (found.terms | found.numbered).items()
        if anchor.page == page and anchor.id
    ]
    doctree += addnodes.index(entries=entries)


def _mark_numbered(doctree: nodes.document, page: str, found: dict[str, Anchor]) -> None:
    def mark(node: nodes.Element, name: str) -> None:
        # A theorem may be stated twice, as printed and repaired. Its name leads to the first.
        if name not in found:
            found[name] = Anchor(page, nodes.make_id(name))
            node["ids"].append(found[name].id)

    for formula in doctree.findall(nodes.math_block):
        for number in re.findall(rf"\\tag\{{({NUMBER})\}}", formula.astext()):
            mark(formula, f"equation {number}".lower())
    for paragraph in doctree.findall(nodes.paragraph):
        if not (name := re.match(rf"({KINDS}) {NUMBER}", bold_opening(paragraph))):
            continue
        place: nodes.Element = paragraph
        if name[1] in ("Figure", "Table"):
            paragraph["classes"].append("numbered-caption")
            place = _cell_output(paragraph) or paragraph
        mark(place, name[0].lower())


def _cell_output(node: nodes.Element) -> nodes.Element | None:
    while node.parent is not None and node.get("nb_element") != "cell_code_output":
        node = node.parent
    return node if node.parent is not None else None


def _mark_terms(doctree: nodes.document, found: dict[str, Anchor]) -> None:
    for paragraph in doctree.findall(nodes.paragraph):
        heading = bold_opening(paragraph)
        if heading.endswith(".") and isinstance(paragraph.parent, nodes.section):
            names = term_names(heading)
            anchor = Anchor(GLOSSARY, nodes.make_id(f"term {names[0]}"), paragraph.astext())
            paragraph["ids"].append(anchor.id)
            paragraph["classes"].append("term")
            for name in map(str.lower, names):
                spellings = [name, name.replace("-", " "), name.replace(" ", "-")]
                found.update(dict.fromkeys(spellings, anchor))


def _mark_references(doctree: nodes.document, found: dict[str, Anchor]) -> None:
    for item in doctree.findall(nodes.list_item):
        text = " ".join(item.astext().split())
        surname = re.split(r",| and |\. ", text)[0]
        title = item.next_node(nodes.emphasis)
        year = _YEAR.search(text.replace(title.astext(), "") if title else text)
        name = base = nodes.make_id(f"{surname} {year[0] if year else ''}")
        letters = iter("bcdefg")
        while name in found:
            name = base + next(letters)
        item["ids"].append(name)
        found[name] = Anchor(BIBLIOGRAPHY, name, text)


def bold_opening(paragraph: nodes.paragraph) -> str:
    """Return the bold words that a paragraph opens with, if any."""
    first = next((child for child in paragraph.children if child.astext()), None)
    return " ".join(first.astext().split()) if isinstance(first, nodes.strong) else ""


def setup(app: Sphinx) -> None:
    """Register this part."""
    app.connect("doctree-read", collect)
