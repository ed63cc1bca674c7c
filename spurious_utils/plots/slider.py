"""A slider over figures that were drawn ahead, so that it works without a running kernel."""

from collections.abc import Mapping, Sequence
from html import escape

from matplotlib.figure import Figure

from spurious_utils.plots._notebook import publish, publish_caption
from spurious_utils.plots.style import rendered

_SHOW_FRAME = (
    "const frames = this.closest('.frame-slider').querySelectorAll('img');"
    "frames.forEach((frame, i) => frame.style.display = i == this.value ? 'block' : 'none');"
    "this.closest('label').querySelector('output').value = frames[this.value].dataset.value;"
    "this.ariaValueText = frames[this.value].dataset.value"
)
# Jupyter strips scripts from a notebook that it does not trust yet. The handle would be dead
# there, so it takes a script to reveal it.
_REVEAL = "this.closest('.frame-slider').querySelector('label').style.display = 'block'"


def slider_html(
    frames: Mapping[str, Figure], label: str, values: Sequence[object] | None = None, start: int = 0
) -> str:
    """Return the slider as HTML, and close the figures."""
    if not frames:
        raise ValueError("A slider needs at least one frame.")
    if values is None:
        values = [f"{index + 1} of {len(frames)}" for index in range(len(frames))]
    if len(values) != len(frames) or not 0 <= start < len(frames):
        raise ValueError(
            f"With {len(frames)} frames, give as many values, and a start from 0 to "
            f"{len(frames) - 1}. Got {len(values)} values and start={start}."
        )
    texts, images = [escape(str(value)) for value in values], []
    for index, (alt, figure) in enumerate(frames.items()):
        png, width = rendered(figure, crop=False)
        images.append(
            f'<img src="data:image/png;base64,{png}" alt="{escape(alt)}" width="{width}" '
            f'data-value="{texts[index]}" onload="{_REVEAL}" '
            f'style="max-width:100%;display:{"block" if index == start else "none"}">'
        )
    return (
        f'<div class="frame-slider"><label style="display:none">{escape(label)}: '
        f"<output>{texts[start]}</output>"
        '<span style="display:flex;gap:0.5em;align-items:center;max-width:34em;margin:auto">'
        f"<small>{texts[0]}</small> "
        f'<input type="range" min="0" max="{len(images) - 1}" value="{start}" autocomplete="off" '
        f'aria-label="{escape(label)}" aria-valuetext="{texts[start]}" '
        f'style="flex:1;min-width:35%" oninput="{_SHOW_FRAME}"> '
        f"<small>{texts[-1]}</small></span></label>{''.join(images)}</div>"
    )


def show_slider(
    frames: Mapping[str, Figure],
    label: str,
    *,
    values: Sequence[object] | None = None,
    start: int = 0,
    caption: str = "",
) -> None:
    """Display figures one at a time behind a slider, and close them.

    Parameters
    ----------
    frames : dict of str to Figure
        Each figure, under its alt text.
    label : str
        What the slider sets.
    values : sequence, optional
        What it reads at each frame.
    start : int
        The frame shown first. Where scripts do not run, it is the only one, without a slider.
    caption : str
        As for `show`.
    """
    html = slider_html(frames, label, values, start)
    publish({"text/html": html, "text/plain": list(frames)[start]})
    publish_caption(caption)
