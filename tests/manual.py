"""The README and the pages under docs/, as test input."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    return [
        block for page in pages for block in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


def commands(pages=PAGES):
    """The arguments of each `betarank` line in the shell examples."""
    lines = "".join(blocks("sh", pages)).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("betarank ")]
