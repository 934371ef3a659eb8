"""Run the Python examples in Markdown files. Each file's make one script, with no warnings."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

for page in map(Path, sys.argv[1:]):
    examples = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    # PyTorch is too large to install for one example.
    examples = [example for example in examples if "import torch" not in example]
    print(f"{page}: {len(examples)} examples")
    if examples:
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "examples.py")
            script.write_text("\n".join(examples), "utf-8")
            command = [sys.executable, "-W", "error::UserWarning", script]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
