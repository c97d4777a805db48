"""No command loses a file, shares its output, or writes where it was not asked to."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from subtick.claims import claim, claim_folder, write_keeping
from subtick.errors import InputError

LOG = Path(__file__).with_name("released") / "0.2.0" / "log.csv"
# Each command that writes, with `--out out`, and a file that it would write.
WRITERS = {
    "bench": (["--out", "out"], "out/results.json"),
    "budget": (["--out", "out"], "out/budget.json"),
    "study": (["--out", "out"], "out/study.json"),
    "sweep": (["--out", "out"], "out/sweep.json"),
    "train": (["--out", "out"], "out/config.toml"),
    "trial": (["--sim", "--out", "out"], "out/trial.json"),
    "desk": (["--out", "out"], "out/desk.json"),
    "tune": (["--out", "out.toml"], "out.toml"),
    "fit": ([LOG, "--out", "out.toml"], "out.toml"),
    "export": (["gru", "--out", "out.onnx"], "out.onnx"),
    "excite": (["--out", "out.csv"], "out.csv"),
    "run": (["--sim", "--out", "out.csv"], "out.csv"),
}


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files():
    return {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", WRITERS)
def test_a_users_file_in_the_way_stops_the_command(cli, command):
    arguments, file = WRITERS[command]
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(mine := '{"version": 1, "results": []}')
    status, _, message = cli(command, *arguments)
    assert (status, files()) == (2, {file: mine})
    assert "exists" in message or "is not empty" in message


@pytest.mark.parametrize("command", WRITERS)
def test_a_command_does_not_start_on_an_output_that_another_holds(cli, command):
    arguments, file = WRITERS[command]
    held = claim_folder(Path("out")) if command in ("train", "trial", "desk") else claim(Path(file))
    with held, ThreadPoolExecutor() as pool:
        status, _, message = pool.submit(cli, command, *arguments).result()
    assert (status, "another subtick is writing out" in message) == (2, True)
    assert not list(Path().iterdir())


def test_a_claim_ends_with_its_process():
    hold = "with subtick.claims.claim_folder(pathlib.Path('run')): print(flush=True); input()"
    command = sys.executable, "-c", f"import pathlib, subtick.claims\n{hold}"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="another subtick"), claim_folder(Path("run")):
            pass
        holder.kill()
    with claim_folder(Path("run")):
        pass
    assert files() == {}


def test_earlier_outputs_are_kept_together_and_a_repeat_is_not(caplog):
    lead, other = Path("a.json"), Path("a.csv")
    for number in ("1", "2", "2", None):
        with claim(lead, other, mark=b"ours"):
            write_keeping({lead: "ours", other: number})
    assert files() == {
        **dict.fromkeys(["a.json", "a.earlier-1.json", "a.earlier-2.json"], "ours"),
        **{"a.earlier-1.csv": "1", "a.earlier-2.csv": "2"},
    }
    assert caplog.messages[-1] == "Kept the earlier a.json as a.earlier-2.json"
