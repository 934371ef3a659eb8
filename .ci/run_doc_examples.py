"""Run the Python examples in Markdown files, one script to a file. A warning fails."""

import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

for page in map(Path, sys.argv[1:]):
    examples = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    # PyTorch is too large to install for one example.
    examples = [example for example in examples if "import torch" not in example]
    print(f"{page}: {len(examples)} examples")
    if examples:
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "examples.py")
            # Dask's worker processes import the script, and must not run it again.
            body = textwrap.indent("\n".join(examples), "    ")
            script.write_text(f"if __name__ == '__main__':\n{body}", "utf-8")
            command = [sys.executable, "-W", "error::UserWarning", script]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
