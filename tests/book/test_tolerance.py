import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from tools.chapters.tolerance import first_difference
from tools.layout import ROOT


@pytest.mark.parametrize(
    ("stored", "fresh", "tolerance"),
    [
        ("0.9000", "0.8999", None),
        ("0.123", "0.124", None),
        ("-0.000", "0.000", None),
        ("2.660e+23", "2.661e+23", None),
        ("[1.  0.5]", "[0.9999 0.5   ]", None),
        ("89.0%", "89.1%", None),
        ("41%", "46%", 0.05),
        ("1,000 rows", "980 rows", 0.05),
    ],
)
def test_same(stored, fresh, tolerance):
    assert first_difference(stored, fresh, tolerance) is None


@pytest.mark.parametrize(
    ("stored", "fresh", "tolerance"),
    [
        ("0.91", "0.41", None),
        ("0.5", "0.6", None),
        ("0.123", "0.125", None),
        ("0.5", "-0.5", None),
        ("0.5", "nan", 0.5),
        ("16,281 rows", "16,280 rows", None),
        ("2.66e+23", "2.66e+24", None),
        ("1e999", "1.0", None),
        ("41%", "47%", 0.05),
        ("certified", "refuted", 0.5),
        ("1 2", "12", 0.5),
        ("a", "a b", 0.5),
    ],
)
def test_different(stored, fresh, tolerance):
    assert first_difference(stored, fresh, tolerance)


def run_nbval(path):
    command = [sys.executable, "-m", "pytest", "-c", "pyproject.toml", "-p", "no:cacheprovider"]
    options = ["-v", "--nbval", "--nbval-current-env", "--rootdir", path.parent, path]
    return subprocess.run([*command, *options], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.slow
def test_nbval_fails_exactly_the_cells_that_moved_too_far(tmp_path):
    def printed(text):
        return [new_output("stream", name="stdout", text=text)]

    def table(text):
        return [new_output("display_data", {"text/html": f'<td id="old">{text}</td>'})]

    show_table = """display({"text/html": '<td id="new">0.91</td>'}, raw=True)"""
    cases = [
        ("print(0.91)", printed("0.9101"), [], "PASSED"),
        ("print(0.91)", printed("0.41"), [], "FAILED"),
        ("print(0.91)", printed("0.88"), [], "FAILED"),
        ("print(0.91)", printed("0.88"), ["tolerance-0.05"], "PASSED"),
        ("print(0.91)", printed("0.85"), ["tolerance-0.05"], "FAILED"),
        (show_table, table("0.91"), [], "PASSED"),
        (show_table, table("0.41"), [], "FAILED"),
        ("pass", [new_output("display_data", {"image/png": ""})], [], "FAILED"),
        ("assert 0.91 < 0.5", [], [], "FAILED"),
    ]
    cells = [
        new_code_cell(code, outputs=outputs, execution_count=1, metadata={"tags": tags})
        for code, outputs, tags, _ in cases
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "moved.ipynb")
    report = run_nbval(tmp_path / "moved.ipynb").stdout
    for number, (*_, verdict) in enumerate(cases):
        assert f"Cell {number} {verdict}" in report
    assert "0.41 became 0.91, beyond the tolerance of 0.001" in report


@pytest.mark.slow
def test_a_tag_cannot_accept_everything(chapter, edit):
    edit("tolerance-0.05", "tolerance-5", ".ipynb")
    done = run_nbval(chapter.with_suffix(".ipynb"))
    assert done.returncode != 0
    assert "like tolerance-0.05" in done.stderr
