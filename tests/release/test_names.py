"""Every name, argument and flag of the first release still works."""

import importlib
import json
from pathlib import Path

import pytest

import spurious_utils
from spurious_utils.experiments import command
from tests.release.write_names import members, parameters

RELEASED = json.loads(Path(__file__).with_name("names.json").read_text())
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
RUNS = "audit-speed biased-mnist image-memory imagenet tiny-imagenet train-mnist train-speed"
RUNS += " train-synthetic tree-rates tree-speed"

# The default is None, so that a call which gives a time limit has no limit on work.
NEW_DEFAULTS = {
    "trees:certify": ["work_limit has another default"],
    "trees:find_budgets": ["work_limit has another default"],
}


def breaks(released, today):
    """Say how a call that fits the released parameters could fail, or mean something else."""
    now = {name: (place, kind, default) for place, (name, kind, default) in enumerate(today)}
    found = []
    for place, (name, kind, default) in enumerate(released):
        if name not in now:
            found.append(f"{name} is gone")
            continue
        new_place, new_kind, new_default = now.pop(name)
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            found.append(f"{name} is passed differently")
        elif kind in POSITIONAL and new_place != place:
            found.append(f"{name} moved")
        if default not in ("required", new_default):
            found.append(f"{name} has another default")
    for name, (_, kind, default) in now.items():
        if default == "required" and not kind.startswith("VAR"):
            found.append(f"{name} is new and required")
    return found


def parameters_today(key):
    part, path = key.split(":")
    name, _, member = path.partition(".")
    module = importlib.import_module(f"spurious_utils.{part}")
    assert name in getattr(module, "__all__", vars(module)), f"{key} is gone"
    value = getattr(module, name)
    if member:
        assert member in members(value), f"{key} is gone"
        return members(value)[member]
    return parameters(value) if callable(value) else []


@pytest.mark.parametrize("part", sorted({key.split(":")[0] for key in RELEASED}))
def test_released_calls_still_fit(part):
    keys = [key for key in RELEASED if key.startswith(f"{part}:")]
    found = {key: breaks(RELEASED[key], parameters_today(key)) for key in keys}
    assert {key: ways for key, ways in found.items() if ways != NEW_DEFAULTS.get(key, [])} == {}


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (lambda a, b=1, *, c=2, d=3: 0, []),
        (lambda a=0, b=1, c=2: 0, []),
        (lambda a, b=1: 0, ["c is gone"]),
        (lambda a, d=0, b=1, *, c=2: 0, ["b moved"]),
        (lambda a, *, b=1, c=2: 0, ["b is passed differently"]),
        (lambda a, b=5, *, c=2: 0, ["b has another default"]),
        (lambda a, b=1, *, c=2, d: 0, ["d is new and required"]),
    ],
)
def test_each_kind_of_break_is_seen(changed, expected):
    assert breaks(parameters(lambda a, b=1, *, c=2: 0), parameters(changed)) == expected


@pytest.mark.parametrize("name", RUNS.split())
def test_released_runs_take_their_flags(name):
    flags = "--data d --out o --quick --set epochs=3 --checkpoints c --download"
    parsed = command._parser().parse_args(["run", name, *flags.split()])
    assert (parsed.name, parsed.quick, parsed.download) == (name, True, True)
    assert (parsed.data, parsed.out, parsed.checkpoints) == (Path("d"), Path("o"), Path("c"))
    assert parsed.set == [("epochs", "3")]


def test_the_package_has_a_version():
    assert tuple(map(int, spurious_utils.__version__.split("."))) > (0, 1, 0)
