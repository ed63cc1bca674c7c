"""Links from plain text, such as "(3.1)", "Figure 5.2" or a bold term, to the place it names."""

import re
from collections.abc import Iterator

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.transforms.post_transforms import SphinxPostTransform
from sphinx.util import logging
from sphinx.util.nodes import make_refnode

from tools.pages.anchors import BIBLIOGRAPHY, GLOSSARY, KINDS, NUMBER, Anchor, anchors_of

_LABEL = rf"(?:{NUMBER}|\d+)"
# After a number, as in "93.1 (1.2)", brackets hold a spread and not an equation.
_MENTION = re.compile(
    rf"(?<![\w)])(?<![\d%]\s)\((?P<equation>{NUMBER})\)"
    rf"|\b(?P<kind>{KINDS}|Chapter)"
    rf"(?:\s{_LABEL}|s\s(?P<several>{_LABEL}(?:(?:,|\sand|\sto)\s{_LABEL})+))(?!\.?\d)",
    re.IGNORECASE,
)
_NEVER_LINKED = (
    nodes.reference,
    addnodes.pending_xref,
    nodes.literal,
    nodes.FixedTextElement,
    nodes.math,
    nodes.title,
    nodes.rubric,
    nodes.strong,
)


def cited(text: str, references: dict[str, Anchor]) -> Anchor | None:
    """Return the one reference that holds each name and year in a link's text, if there is one."""
    words = re.findall(r"[A-Z][\w'’-]+|\d{4}", text)
    fits = [each for each in references.values() if all(word in each.text for word in words)]
    first_author = [each for each in fits if words and each.text.startswith(words[0])]
    fits = first_author or fits
    return fits[0] if words and len(fits) == 1 else None


class LinkToAnchors(SphinxPostTransform):
    """Runs once every page has been read, and before MyST resolves its own links."""

    default_priority = 8

    def run(self, **options: object) -> None:
        self.found = anchors_of(self.env)
        self._resolve_written_links()
        for paragraph in self.document.findall(nodes.paragraph):
            _join_lines(paragraph)
        for text in list(self.document.findall(nodes.Text)):
            if _MENTION.search(text) and not _inside(text, _NEVER_LINKED):
                # Equal texts compare equal, so the node is found by identity.
                place = next(at for at, child in enumerate(text.parent) if child is text)
                text.parent[place : place + 1] = list(self._with_links(text.astext()))
        if self.env.docname.startswith("notebooks/"):
            self._link_bold_terms()

    def _resolve_written_links(self) -> None:
        kinds = (self.found.numbered, self.found.terms, self.found.references)
        by_place = {(each.page, each.id): each for kind in kinds for each in kind.values()}
        for link in list(self.document.findall(addnodes.pending_xref)):
            page, fragment = link.get("reftarget"), link.get("reftargetid")
            anchor = by_place.get((page, fragment))
            if page == BIBLIOGRAPHY and not fragment and self.found.references:
                anchor = cited(link.astext(), self.found.references)
                if anchor is None:
                    logging.getLogger(__name__).warning(
                        f"The link {link.astext()!r} fits no one reference. Add it to the "
                        "bibliography, or name it, as in bibliography.md#zech-2018.",
                        location=link,
                    )
            if anchor:
                link.replace_self(self._link(anchor, link.children[0]))

    def _with_links(self, text: str) -> Iterator[nodes.Node]:
        start = 0
        for name, (first, last) in _mentions(text):
            anchor = self.found.numbered.get(" ".join(name.lower().split()))
            if anchor and (anchor.id or anchor.page != self.env.docname):
                yield nodes.Text(text[start:first])
                yield self._link(anchor, nodes.Text(text[first:last]))
                start = last
        yield nodes.Text(text[start:])

    def _link_bold_terms(self) -> None:
        for bold in list(self.document.findall(nodes.strong)):
            name = " ".join(bold.astext().lower().replace("’", "'").split())
            forms = [
                name,
                name.removesuffix("s"),
                name.removesuffix("es"),
                re.sub("ies$", "y", name),
            ]
            anchor = next(filter(None, map(self.found.terms.get, forms)), None)
            if anchor and not _inside(bold, _NEVER_LINKED) and not bold.next_node(nodes.reference):
                bold.replace_self(self._link(anchor, bold.deepcopy()))

    def _link(self, anchor: Anchor, content: nodes.Node) -> nodes.reference:
        here = self.env.docname
        link = make_refnode(self.app.builder, here, anchor.page, anchor.id, content)
        if anchor.page == GLOSSARY:
            link["classes"].append("term-link")
        elif anchor.page == BIBLIOGRAPHY:
            link["reftitle"] = anchor.text
        return link


def _mentions(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield the name of each thing that a text mentions, and where it does."""
    for mention in _MENTION.finditer(text):
        if mention["several"]:
            for label in re.compile(_LABEL).finditer(text, *mention.span("several")):
                yield f"{mention['kind']} {label[0]}", label.span()
        elif mention["equation"]:
            yield f"equation {mention['equation']}", mention.span()
        else:
            yield mention[0], mention.span()


def _join_lines(paragraph: nodes.paragraph) -> None:
    """MyST makes a node of each line, which would hide a name that a line break divides."""
    for place in reversed(range(1, len(paragraph))):
        pair = paragraph[place - 1 : place + 1]
        if all(isinstance(node, nodes.Text) for node in pair):
            paragraph[place - 1 : place + 1] = [nodes.Text("".join(pair))]


def _inside(node: nodes.Node, kinds: tuple[type, ...]) -> bool:
    parent = node.parent
    return parent is not None and (isinstance(parent, kinds) or _inside(parent, kinds))


def setup(app: Sphinx) -> None:
    """Register this part."""
    app.add_post_transform(LinkToAnchors)
