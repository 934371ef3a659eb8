"""Print pip constraints that pin each lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path

path = Path(__file__).parent.parent / "pyproject.toml"
project = tomllib.loads(path.read_text("utf-8"))["project"]
groups = [project["dependencies"], *project["optional-dependencies"].values()]
for group in groups:
    for requirement in group:
        if bound := re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement):
            print(f"{bound[1]}=={bound[2]}")
