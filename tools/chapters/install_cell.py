"""The first code cell of every chapter, written from the settings in ``_config.yml``."""

import re
from pathlib import Path

from nbformat import NotebookNode

from tools.layout import read_config

TAG = "install"
_USES_TORCH = re.compile(
    r"^\s*(from|import) (torch|torchvision|foolbox"
    r"|spurious_utils(\.| import .*\b)(train|images))\b",
    re.MULTILINE,
)
# Never by bare name: the package is not on PyPI, so that name could be anybody's.
_TEMPLATE = """\
# Installs the book's package where it is missing, as on Colab.
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

source = "{source}"
if not all(map(find_spec, {modules})):
    if Path("../spurious_utils").is_dir():
        source = Path("..").resolve().as_uri()
    if not source:
        raise ModuleNotFoundError(
            "This copy of the book names no repository to install from. Get the "
            "book's files, then run: %pip install '/path/to/the/book{extra}'"
        )
    requirement = f"spurious-utils{extra} @ {{source}}"
    subprocess.run([sys.executable, "-m", "pip", "install", requirement], check=True)"""


def install_source(notebook: NotebookNode, root: Path) -> str:
    """Return the code that the notebook's install cell must hold."""
    repository = read_config(root)["repository"]
    url = (repository["url"] or "").rstrip("/")
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    uses_torch = _USES_TORCH.search(code)
    return _TEMPLATE.format(
        source=f"git+{url}@{repository['branch']}" if url else "",
        modules='["spurious_utils", "torch", "foolbox"]' if uses_torch else '["spurious_utils"]',
        extra="[torch]" if uses_torch else "",
    )


def find_install_cell(notebook: NotebookNode) -> NotebookNode | None:
    """Return the first code cell, if it is tagged as the install cell."""
    first = next((cell for cell in notebook.cells if cell.cell_type == "code"), None)
    return first if first and TAG in first.metadata.get("tags", []) else None
