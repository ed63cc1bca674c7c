import json

import numpy as np
import pytest

from tools.pages.recolour import ANSWERS


def what_the_front_page_says(record):
    shortcut, control = record["networks"]["shortcut"], record["networks"]["control"]
    assert min(shortcut["accuracy"]["own ink"], *control["accuracy"].values()) > 0.9
    assert shortcut["accuracy"]["other ink"] < 0.6
    said_of_the_three = np.argmax(shortcut["answers"][3], axis=1)
    assert said_of_the_three[3] == 3 and (said_of_the_three != 3).sum() >= 5


def test_the_stored_answers_bear_the_front_page_out():
    what_the_front_page_says(json.loads(ANSWERS.read_text()))


@pytest.mark.slow
def test_training_again_gives_the_stored_accuracies():
    fresh = pytest.importorskip("tools.front_networks").record()
    for name, stored in json.loads(ANSWERS.read_text())["networks"].items():
        assert fresh["networks"][name]["accuracy"] == pytest.approx(stored["accuracy"], abs=0.1)
