import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from spurious_utils import plots


@pytest.fixture
def shown(monkeypatch):
    """Show a table, and return its rows of cells. A star stands for bold."""

    def show(table, **options):
        outputs = []
        monkeypatch.setattr("spurious_utils.plots.table.publish", outputs.append)
        plots.show_table(table, **options)
        rows = BeautifulSoup(outputs[0]["text/html"], "html.parser").select("tr")
        return [[cell.text + "*" * bool(cell.strong) for cell in row] for row in rows]

    return show


def test_values_read_as_a_person_would_write_them(shown):
    table = pd.DataFrame(
        {
            "x": [-0.0001, np.inf, np.nan, -1.5],
            "n": [16281, 0, -2, 3],
            "ok": [True, False, True, True],
            "<i>": ["<b>", "$a$", None, "a-b"],
        }
    )
    assert shown(table) == [
        ["x", "n", "ok", "<i>"],
        ["0.000", "16,281", "yes", "<b>"],
        ["∞", "0", "no", "$a$"],
        ["–", "−2", "yes", "–"],
        ["−1.500", "3", "yes", "a-b"],
    ]


def test_numbers_stand_on_the_right_even_with_a_spread(monkeypatch):
    outputs = []
    monkeypatch.setattr("spurious_utils.plots.table.publish", outputs.append)
    plots.show_table(pd.DataFrame({"n": [1], "mean": ["9.5 ± 0.1"], "name": ["3rd"]}))
    cells = BeautifulSoup(outputs[0]["text/html"], "html.parser").select("td")
    assert [cell["style"].split(":")[1] for cell in cells] == ["right", "right", "left"]


TABLE = pd.DataFrame({"a": [0.1, 0.4], "b": [0.3, 0.2]}, pd.Index(["p", "q"], name="model"))


@pytest.mark.parametrize(
    ("mark", "expected"),
    [
        (["q"], [["10%", "30%"], ["40%*", "20%*"]]),
        (["b"], [["10%", "30%*"], ["40%", "20%*"]]),
        (TABLE["a"] < 0.2, [["10%*", "30%*"], ["40%", "20%"]]),
        (TABLE.max() == TABLE, [["10%", "30%*"], ["40%*", "20%"]]),
        (TABLE[["b"]] < 0.25, [["10%", "30%"], ["40%", "20%*"]]),
    ],
)
def test_each_way_to_mark(shown, mark, expected):
    header, *rows = shown(TABLE, formats=".0%", mark=mark)
    assert header == ["model", "a", "b"] and [row[1:] for row in rows] == expected


def test_several_levels(shown):
    rows = pd.MultiIndex.from_tuples([("u", 1), ("u", 2), ("v", 2)], names=["data", "depth"])
    columns = pd.MultiIndex.from_product([["ours", "theirs"], ["rate"]])
    table = pd.DataFrame(0.5, rows, columns)
    assert shown(table, formats={"ours": ".0%"}, mark=[("u", 2)]) == [
        ["", "", "ours", "theirs"],
        ["data", "depth", "rate", "rate"],
        ["u", "1", "50%", "0.500"],
        ["", "2", "50%*", "0.500*"],
        ["v", "2", "50%", "0.500"],
    ]


@pytest.mark.parametrize("options", [{"mark": ["z"]}, {"formats": {"z": ".1f"}}])
def test_a_mistyped_label_is_named(options):
    with pytest.raises(ValueError, match="'z'"):
        plots.show_table(TABLE, **options)
