"""The lower bounds in pyproject.toml are true, because they are the versions that the tests run on."""

import re
import tomllib

from tests.support.data import ROOT


def test_each_lower_bound_is_the_pinned_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    requirements = project["dependencies"] + extras["server"] + extras["report"] + extras["cluster"] + extras["deep"]
    pins = dict(re.findall(r"(?m)^([\w-]+)==(.+)$", (ROOT / "constraints.txt").read_text()))
    for requirement in requirements:
        if not requirement.startswith("vicinal["):
            name, lower_bound = re.match(r"([\w-]+)(?:\[\w+\])?>=([\w.]+)", requirement).groups()
            assert lower_bound == pins[name], name
