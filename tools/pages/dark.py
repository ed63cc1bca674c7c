"""A copy of each figure for the dark theme, made from its stored pixels."""

import base64
import hashlib
import io
import json
import re
from pathlib import Path

import numpy as np
from docutils import nodes
from PIL import Image
from sphinx.application import Sphinx

_PAPER, _INK = 0x12, 0xE4  # The dark theme's background, and about the lightness of its text.
_LIFT = 0.85  # A plain swap would leave pale colours too dim.
_EMBEDDED = re.compile(r'<img (?=src="data:image/png;base64,([^"]+)")')


def darkened(figure: Image.Image) -> Image.Image:
    """Swap light and dark, and keep each hue. The pictures that `plots.show` noted stay as is."""
    on_white = Image.alpha_composite(
        Image.new("RGBA", figure.size, "white"), figure.convert("RGBA")
    )
    original = on_white.convert("RGB")
    pixels = np.asarray(original, dtype=np.float32) / 255
    most, least = pixels.max(axis=2, keepdims=True), pixels.min(axis=2, keepdims=True)
    lightness = (most + least) / 2
    purple = np.maximum(pixels[..., [0, 2]].min(axis=2, keepdims=True) - pixels[..., [1]], 0)
    swapped = (1 - lightness) ** _LIFT + purple  # Purple looks darker than other hues as light.
    pixels += np.minimum(swapped - lightness, 1 - most)
    dark = Image.fromarray(np.rint(_PAPER + (_INK - _PAPER) * pixels).astype(np.uint8))
    for left, bottom, right, top in json.loads(figure.info.get("pictures", "[]")):
        box = (left, figure.height - top, right, figure.height - bottom)
        dark.paste(original.crop(box), box)
    return dark


def add_dark_copies(app: Sphinx, doctree: nodes.document, page: str) -> None:
    """Write the copies of a page's figures, and the rules that show them."""
    rules = []

    def class_of(png: bytes) -> str:
        name = f"dark-{hashlib.sha256(png).hexdigest()[:16]}"
        file = Path(app.outdir, "_images", f"{name}.png")
        file.parent.mkdir(exist_ok=True)
        darkened(Image.open(io.BytesIO(png))).save(file)
        address = f"{'../' * page.count('/')}_images/{file.name}"
        rules.append(f'html[data-theme="dark"] img.{name} {{ content: url("{address}"); }}')
        return name

    for output in doctree.findall(nodes.container):
        if output.get("nb_element") != "cell_code_output":
            continue
        for image in output.findall(nodes.image):
            if image["uri"].endswith(".png"):
                image["classes"].append(class_of(Path(app.srcdir, image["uri"]).read_bytes()))
        for html in output.findall(nodes.raw):
            text = _EMBEDDED.sub(
                lambda image: f'<img class="{class_of(base64.b64decode(image[1]))}" ', html.astext()
            )
            html[:] = [nodes.Text(text)]
    if rules:
        doctree += nodes.raw("", f"<style>{' '.join(rules)}</style>", format="html")


def setup(app: Sphinx) -> None:
    """Register this part."""
    app.connect("doctree-resolved", add_dark_copies)
