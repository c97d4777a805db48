"""Nothing is written behind the user's back."""

import os
import subprocess
import sys
from pathlib import Path

import platformdirs

PROGRAM = """
import importlib, pkgutil, sys

import subtick
from subtick.cli import main

def run(command):
    sys.argv[1:] = command.split()
    try:
        main()
    except SystemExit as stop:
        assert not stop.code, command

# In Python, the cache of matplotlib is the user's own, so only drawing may import it.
subtick.evaluate("learned", "load", 1)
importlib.import_module("subtick.hardware")

for command in sys.argv[1:]:
    run(command)
for module in pkgutil.walk_packages(subtick.__path__, "subtick."):
    if module.name != "subtick.__main__":
        importlib.import_module(module.name)
assert "onnxruntime" not in sys.modules
"""
COMMANDS = (
    "bench --controllers direct --suites load --episodes 1 --out given/report",
    "export gru --out given/gru.onnx",
    "train --config given/small.toml --out given/run",
    "tune pi --suites load --trials 2 --episodes 1 --out given/pi.toml",
    "excite --sim --duration 20 --out given/log.csv",
    "fit given/log.csv --no-advice --out given/arm.toml",
    "desk --controllers pi --scenarios seam --out given/desk",
)


def test_commands_and_imports_write_only_to_our_folders_and_the_paths_given(tmp_path):
    for folder in ("home", "temporary", "given"):
        (tmp_path / folder).mkdir()
    (tmp_path / "given/small.toml").write_text('updates = 1\narms = 2\nsuites = ["load"]')
    theirs = ("XDG_", "MPL", "TORCH")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(theirs)}
    environment |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "temporary")}
    environment.setdefault("NUMBA_CACHE_DIR", platformdirs.user_cache_dir("subtick"))  # for speed
    command = sys.executable, "-c", PROGRAM, *COMMANDS
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    written = [path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()]
    assert Path("given/gru.onnx") in written
    assert [path for path in written if not {"given", "subtick"} & set(path.parts[:3])] == []
