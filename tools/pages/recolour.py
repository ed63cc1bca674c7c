"""The front page's digit, which the reader recolours. book/_static/recolour.js makes it move."""

import base64
import io
import json
from pathlib import Path

import jinja2
import numpy as np
from docutils import nodes
from PIL import Image
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from spurious_utils.data import load_mnist
from spurious_utils.data.colour import _INKS

ANSWERS = Path(__file__).with_name("recolour.json")
VERSION = 1
_TEMPLATE = Path(__file__).with_name("recolour.html")


class Recolour(SphinxDirective):
    """``{recolour}``: a digit, ten inks, and what two networks answered for each pair."""

    def run(self) -> list[nodes.Node]:
        record = json.loads(ANSWERS.read_text(encoding="utf-8"))
        if record["version"] != VERSION:
            raise self.error(f"{ANSWERS.name} is out of date. Run python -m tools.front_networks.")
        _, _, held_out, _ = load_mnist()
        html = jinja2.Template(_TEMPLATE.read_text(encoding="utf-8"), autoescape=True).render(
            record=record,
            networks=record["networks"],
            digits=[_address(image) for image in held_out[record["shown"], 0]],
            inks=[(name, f"rgb{levels}") for name, levels in _INKS.items()],
        )
        return [nodes.raw("", html, format="html")]


def _address(grey: np.ndarray) -> str:
    png = io.BytesIO()
    Image.fromarray(np.rint(255 * grey).astype(np.uint8)).save(png, format="png")
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def setup(app: Sphinx) -> None:
    """Register this part."""
    app.add_directive("recolour", Recolour)
