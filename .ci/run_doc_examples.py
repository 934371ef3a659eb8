"""Run the Python examples in Markdown files, one script to a file. A warning fails."""

import re
import subprocess
import sys
import tempfile
import textwrap
from importlib.metadata import version
from pathlib import Path

# PyTorch is too large to install for one example, and skl2onnx needs scikit-learn 1.9.
HAS_ONNX = version("scikit-learn").startswith("1.9.")
SKIPPED = "import torch" if HAS_ONNX else "import torch|from skl2onnx"

for page in map(Path, sys.argv[1:]):
    examples = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    examples = [example for example in examples if not re.search(SKIPPED, example)]
    print(f"{page}: {len(examples)} examples")
    if examples:
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "examples.py")
            # Dask's worker processes import the script, and must not run it again.
            body = textwrap.indent("\n".join(examples), "    ")
            script.write_text(f"if __name__ == '__main__':\n{body}", "utf-8")
            command = [sys.executable, "-W", "error::UserWarning", script]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
