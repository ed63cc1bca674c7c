"""Output that a notebook draws, and that a terminal prints as text."""

import re
import sys
from collections.abc import Mapping

_NUMBERED = re.compile(r"^((?:Figure|Table) \w+\.\d+\.)")


def publish(versions: Mapping[str, object], metadata: Mapping[str, object] | None = None) -> None:
    """Display one output, given by MIME type. Outside a notebook, print its plain text."""
    # Only a notebook has IPython loaded, and the package does not depend on it.
    ipython = sys.modules.get("IPython")
    if ipython is None or ipython.get_ipython() is None:
        print(versions["text/plain"])
    else:
        from IPython.display import display

        display(dict(versions), raw=True, metadata=dict(metadata or {}))


def publish_caption(caption: str) -> None:
    """Display a caption, if there is one, with an opening such as "Figure 1.2." in bold."""
    if caption:
        publish({"text/markdown": _NUMBERED.sub(r"**\1**", caption), "text/plain": caption})
