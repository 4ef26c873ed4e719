"""The wheel holds all that an installed worker reads from disk."""

import subprocess
import sys
import zipfile

from tests.manual import ROOT


def test_the_wheel_holds_every_source_file_and_the_schemas(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True
    )
    [wheel] = tmp_path.glob("*.whl")
    files = [
        path for path in (ROOT / "worker").rglob("*") if path.is_file() and "__pycache__" not in path.parts
    ]
    expected = {path.relative_to(ROOT / "worker").as_posix() for path in files}
    expected |= {f"betarank/schemas/{path.name}" for path in (ROOT / "schemas").iterdir()}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.startswith("betarank/")} == expected
    assert {"betarank/py.typed", "betarank/web/page/index.html"} <= expected
