"""What a code cell needs on the page: its figure's alt text, and a label for its fold."""

from docutils import nodes
from sphinx.application import Sphinx

from tools.conventions import fold_label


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
            cell["prompt_show"] = cell["prompt_hide"] = label
            if label.startswith("Check"):
                cell["classes"].append("check")


def setup(app: Sphinx) -> None:
    """Register this part."""
    app.connect("doctree-read", copy_alt_text)
    app.connect("doctree-read", label_folds)
