"""The three descriptions of the environment agree."""

import tomllib

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tools.layout import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [PROJECT["optional-dependencies"][name] for name in ("torch", "book", "dev")]
DECLARED = [Requirement(line) for group in [PROJECT["dependencies"], *EXTRAS] for line in group]
CONDA_NAMES = {"matplotlib-base": "matplotlib", "pytorch-cpu": "torch"}


def test_the_lock_pins_every_requirement_within_its_range():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pairs = [line.split("==") for line in lines if not line.startswith("#")]
    pins = {canonicalize_name(name): version for name, version in pairs}
    for requirement in DECLARED:
        if requirement.marker and not requirement.marker.evaluate({"sys_platform": "linux"}):
            continue
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_conda_asks_for_the_same_ranges():
    *from_conda, _ = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    ranges = {requirement.name: requirement.specifier for requirement in DECLARED}
    for wanted in map(Requirement, from_conda):
        if wanted.name not in ("python", "pip"):
            assert wanted.specifier == ranges[CONDA_NAMES.get(wanted.name, wanted.name)]
