"""The examples of the README and of the pages run, and a wrong example is caught."""

import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from tools.examples import find_examples, run_examples
from tools.layout import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("book/**/*.md"))]
WITH_EXAMPLES = [page for page in PAGES if any(find_examples(page.read_text(encoding="utf-8")))]


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page):
    # In a process of its own, so that no page relies on another's imports or style.
    command = [sys.executable, "-m", "tools.examples", page]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_readme_and_the_api_page_have_examples():
    assert {"README.md", "api.md"} <= {page.name for page in WITH_EXAMPLES}


@pytest.fixture
def run(tmp_path):
    def write_and_run(markdown):
        (tmp_path / "page.md").write_text(markdown)
        run_examples(tmp_path / "page.md")

    return write_and_run


def test_blocks_of_both_kinds_share_names_and_an_empty_folder(run, capsys):
    run(
        "```python\nimport os\nassert os.listdir() == []\nos.mkdir('made')\na = 1\n```\n"
        "```pycon\n>>> b = a + 1\n>>> os.listdir()\n['made']\n```\n"
        "```bash\nnot python\n```\n"
        "```python\nprint(b, os.getcwd())\n```\n"
    )
    number, folder = capsys.readouterr().out.strip().split(maxsplit=1)
    assert number == "2"
    assert not Path(folder).exists()


@pytest.mark.parametrize(
    "markdown",
    [
        "Text.\n\n\n```python\n1 / 0\n```",
        "- Item.\n\n\n  ```py\n  1 / 0\n  ```",
        "\n<details><summary>More</summary>\n\n```python\n1 / 0\n```\n\n</details>",
        "\n````{note}\nText.\n```python\n1 / 0\n```\n````",
        "\n:::{note}\nText.\n```{code-block} python\n1 / 0\n```\n:::",
        "\n\n<!-- not run: -->\n```python\n1 / 0\n```",
        "<!-- not run: it needs your files -->\n```python\n```\n```python\n1 / 0\n```",
    ],
)
def test_an_error_is_found_and_gives_the_line_of_the_page(run, markdown):
    with pytest.raises(ZeroDivisionError) as caught:
        run(markdown)
    last = traceback.extract_tb(caught.tb)[-1]
    assert (Path(last.filename).name, last.lineno) == ("page.md", 5)


@pytest.mark.parametrize("language", ["pycon", "python", ""])
def test_a_wrong_output_fails(run, language):
    with pytest.raises(SystemExit, match="page.md:1"):
        run(f"```{language}\n>>> 1 + 1\n3\n```")


@pytest.mark.parametrize("prompt", ["", ">>> "])
def test_a_marked_block_runs_only_its_imports(run, prompt):
    marked = "<!-- not run: it needs your files -->\n```python\n" + prompt + "{}\n```"
    run(marked.format("open('yours.csv')"))
    with pytest.raises(ImportError):
        run(marked.format("from spurious_utils.trees import renamed"))
    with pytest.raises(SyntaxError):
        run(marked.format("open('yours.csv'"))
