"""What a code cell needs on the page: alt text, a label for its fold, and text that wraps."""

from docutils import nodes
from sphinx.application import Sphinx

from tools.chapters.conventions import fold_label


def copy_alt_text(app: Sphinx, doctree: nodes.document) -> None:
    """Give each figure the text that `plots.show` stored as its plain-text version."""
    for bundle in doctree.findall(nodes.container):
        if bundle.get("nb_element") != "mime_bundle":
            continue
        versions = {version["mime_type"]: version for version in bundle.findall(_is_version)}
        if "text/plain" in versions:
            for image in bundle.findall(nodes.image):
                image["alt"] = versions["text/plain"].astext().strip()


def _is_version(node: nodes.Node) -> bool:
    return isinstance(node, nodes.container) and "mime_type" in node


def label_folds(app: Sphinx, doctree: nodes.document) -> None:
    """Put the opening comment of each folded cell on its fold."""
    for cell in doctree.findall(nodes.container):
        code = cell.next_node(nodes.literal_block) if cell.get("hide_mode") else None
        if code and (label := fold_label(code.astext())):
            cell["prompt_show"] = cell["prompt_hide"] = label.replace("`", "")


def wrap_printed_sentences(app: Sphinx, doctree: nodes.document) -> None:
    """Let printed text wrap on a phone, unless runs of spaces line it up in columns."""
    for block in doctree.findall(nodes.literal_block):
        if "output" in block["classes"] and "  " not in block.astext():
            block["classes"].append("sentences")


def setup(app: Sphinx) -> None:
    """Register this part."""
    app.connect("doctree-read", copy_alt_text)
    app.connect("doctree-read", label_folds)
    app.connect("doctree-read", wrap_printed_sentences)
