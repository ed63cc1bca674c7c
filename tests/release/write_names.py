"""Record a release's public names and signatures in ``names.json``.

Run it with the release first on the path: ``PYTHONPATH=RELEASE python write_names.py``.
"""

import importlib
import inspect
import json
from pathlib import Path

PACKAGES = ["data", "experiments", "images", "plots", "shortcuts", "theory", "train", "trees"]
# Readers hold copies of chapters 6, 7 and 9, which import these.
MODULES = [
    "experiments.command",
    "experiments.comparison",
    "experiments.digit_attacks",
    "experiments.images.protocol",
    "experiments.images.results",
]


def parameters(function):
    """List each parameter's name, kind and default. Only a plain default is spelt out."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [[p.name, p.kind.name, _default(p.default)] for p in found]


def _default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return repr(value) if isinstance(value, bool | int | float | str | None) else "optional"


def members(kind):
    """Map the public attributes that the package gives a class to their parameters."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("spurious_utils")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    return {
        name: parameters(member) if inspect.isroutine(member := getattr(kind, name, None)) else []
        for name in sorted(names)
        if not name.startswith("_")
    }


def describe():
    found = {}
    for part in PACKAGES + MODULES:
        module = importlib.import_module(f"spurious_utils.{part}")
        own = [
            name
            for name, value in vars(module).items()
            if not name.startswith("_")
            and (name.isupper() or getattr(value, "__module__", None) == module.__name__)
        ]
        for name in getattr(module, "__all__", own):
            value = getattr(module, name)
            found[f"{part}:{name}"] = parameters(value) if callable(value) else []
            if inspect.isclass(value):
                found |= {f"{part}:{name}.{key}": each for key, each in members(value).items()}
    return found


if __name__ == "__main__":
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in describe().items()]
    Path(__file__).with_name("names.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
