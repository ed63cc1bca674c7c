"""The directives of the Claims page: a card for each claim, and a summary of them all."""

import re
from collections import Counter
from pathlib import Path
from pkgutil import resolve_name

import jinja2
from docutils import nodes
from docutils.parsers.rst import directives
from docutils.statemachine import StringList
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from tools import layout
from tools.evidence.common import Figures, Unsupported

# The summary lists the claims in this order, since a reader learns most from the first.
VERDICTS = (
    "fails",
    "holds with a repair",
    "not reproduced",
    "inconclusive",
    "not tested at this scale",
    "holds",
)


class Claim(SphinxDirective):
    """``{claim} TITLE``: a card. Its ``:evidence:`` guards it, and fills each ``{{ figure }}``."""

    required_arguments = 1
    final_argument_whitespace = True
    has_content = True
    option_spec = {
        "verdict": lambda text: directives.choice(text, VERDICTS),
        "chapters": directives.positive_int_list,
        "evidence": directives.unchanged_required,
    }

    def run(self) -> list[nodes.Node]:
        (title,) = self.arguments
        if missing := [name for name in ("verdict", "chapters") if name not in self.options]:
            raise self.error(f"The claim {title!r} needs a valid :{missing[0]}: option.")
        # A figure such as "1." would start a list if it stayed at the start of a wrapped line.
        source = re.sub(r"(?<=\S)\n(?=\{\{)", " ", "\n".join(self.content))
        try:
            template = jinja2.Template(source, undefined=jinja2.StrictUndefined)
            text = template.render(self._figures())
        except Unsupported as error:
            raise self.error(f"{error} Judge the claim {title!r} again.") from error
        except jinja2.TemplateError as error:
            raise self.error(f"The claim {title!r} has a bad figure: {error}.") from error

        verdict = self.options["verdict"]
        card = nodes.container(classes=["claim", _style(verdict)], verdict=verdict)
        card["names"].append(nodes.make_id(title))
        self.state.document.note_explicit_target(card)
        card += nodes.rubric(text=title)
        card += nodes.paragraph("", "", _badge(verdict), classes=["claim-verdict"])
        lines = [*text.splitlines(), "", ", ".join(map(self._link, self.options["chapters"]))]
        self.state.nested_parse(StringList(lines), self.content_offset, card)
        return [card]

    def _figures(self) -> Figures:
        if "evidence" not in self.options:
            return {}
        return resolve_name(f"tools.evidence.{self.options['evidence']}")()

    def _link(self, number: int) -> str:
        for chapter in layout.chapters(Path(self.env.srcdir)):
            if chapter.name.startswith(f"{number:02d}_"):
                return f"[Chapter {number}](../notebooks/{chapter.name}.ipynb)"
        raise self.error(f"There is no chapter {number}.")


class ClaimTally(SphinxDirective):
    """``{claim-tally}``: every claim of the page in one line, behind a filter by verdict."""

    def run(self) -> list[nodes.Node]:
        return [nodes.container(classes=["claim-tally"])]


def fill_tally(app: Sphinx, doctree: nodes.document) -> None:
    """List the claims, once the whole page has been read. The style sheet does the filtering."""
    cards = list(doctree.findall(_is_card))
    counts = Counter(card["verdict"] for card in cards)
    choices = [_choice("all", len(cards))] + [_choice(v, counts[v]) for v in VERDICTS if counts[v]]
    form = (
        f"<fieldset><legend>Show the claims with this verdict</legend>{''.join(choices)}</fieldset>"
    )
    for section in doctree.findall(nodes.section):
        # The filter hides a section that has no card left. The page itself always stays.
        verdicts = {_style(card["verdict"]) for card in section.findall(_is_card)}
        if verdicts and section.parent is not doctree:
            section["classes"] += ["claims", *sorted(verdicts)]
    for tally in doctree.findall(nodes.container):
        if "claim-tally" in tally["classes"]:
            tally += nodes.raw("", form, format="html")
            ordered = sorted(cards, key=lambda card: VERDICTS.index(card["verdict"]))
            tally += nodes.bullet_list("", *map(_line, ordered))


def _is_card(node: nodes.Node) -> bool:
    return isinstance(node, nodes.container) and "verdict" in node


def _choice(verdict: str, count: int) -> str:
    style, checked = _style(verdict), " checked" * (verdict == "all")
    return (
        f'<label class="verdict {style}"><input type="radio" name="verdict" value="{style}"'
        f' autocomplete="off"{checked}> {verdict} ({count})</label>'
    )


def _line(card: nodes.container) -> nodes.list_item:
    link = nodes.reference(text=card[0].astext(), refid=card["ids"][0])
    words = nodes.paragraph("", "", _badge(card["verdict"]), nodes.Text(" "), link)
    return nodes.list_item("", words, classes=[_style(card["verdict"])])


def _badge(verdict: str) -> nodes.inline:
    return nodes.inline(text=verdict, classes=["verdict", _style(verdict)])


def _style(verdict: str) -> str:
    return nodes.make_id(f"verdict {verdict}")
