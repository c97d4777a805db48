import importlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import platformdirs
import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from scipy import stats

from subtick import Suite, plugins, train_observer
from subtick.train import sweep_job
from subtick.train.config import Config
from subtick.train.sweep_job import Job
from subtick.train.sweep_report import across_seeds, as_tables, summarise

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = "--updates", 5, "--suites", "load", "--episodes", 4
CRASH = """
import os, torch

class Crash(torch.nn.Module):
    def __init__(self, features, outputs):
        os._exit(1)
"""
STUCK = """
import filelock, pathlib, time, torch

class Stuck(torch.nn.Module):
    def __init__(self, features, outputs):
        with filelock.FileLock("alive"):
            pathlib.Path("training").touch()
            time.sleep(40)
"""


@pytest.fixture
def work(tmp_path, monkeypatch):
    """A working folder with a config whose network lies in it."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "linear.py", tmp_path)
    Path("outer.py").write_text("from linear import Linear")
    Path("own.toml").write_text('network = "outer:Linear"\nsuites = ["load"]\narms = 8')
    monkeypatch.syspath_prepend(tmp_path)
    for module in ("outer", "linear"):  # another test's are from another folder
        monkeypatch.delitem(sys.modules, module, raising=False)
    return tmp_path


def test_a_sweep_survives_a_crash_and_skips_what_is_finished(cli, work):
    Path("crash.py").write_text(CRASH)
    Path("bad.toml").write_text('network = "crash:Crash"')
    how = "--jobs", 1, "--out", "runs", *QUICK
    status, output, _ = cli("sweep", "bad.toml", "own.toml", "--seeds", 1, "--json", *how)
    report = json.loads(output)
    assert (status, report["failed"]) == (
        1,
        [{"config": "bad", "seed": 0, "cause": "exit status 1"}],
    )
    assert Path("runs/bad/seed-0.failed/failure.txt").exists()
    stamps = {path: path.stat().st_mtime_ns for path in Path("runs/own/seed-0").iterdir()}

    status, table, news = cli("sweep", "own.toml", "--seeds", 2, *how)
    assert (status, news.splitlines()[0]) == (0, "1 of 2 runs are finished already")
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}
    (row,) = json.loads(Path("runs/sweep.json").read_text())["results"]
    assert row["rms_interval"][0] < min(row["seed_rms_mrad"]) < row["rms_mrad"]
    assert "{:.3f} ({:.3f}-{:.3f})".format(row["rms_mrad"], *row["rms_interval"]) in table

    name = "mpc+outer:Linear@runs/own/seed-1"
    bench = "bench", f"--controllers={name},mpc+ekf", "--split=validation", "--seed=1", "--json"
    alone, ekf = json.loads(cli(*bench, *QUICK[2:])[1])["results"]
    assert row["filter_ratio"] == pytest.approx(ekf["rms_mrad"] / row["rms_mrad"])
    assert table.index("own filter") < table.index("mpca")
    assert row["seed_rms_mrad"][1] == alone["rms_mrad"]
    again = json.loads(cli("sweep", "own.toml", "--seeds", 2, "--split", "test", "--json", *how)[1])
    assert again["results"][0]["rms_mrad"] != row["rms_mrad"]

    Path("crash.py").write_text("# no finished run has imported this")
    assert cli("sweep", "own.toml", "--seeds", 2, *how)[0] == 0
    Path("linear.py").write_text(Path("linear.py").read_text() + "# changed\n")
    status, _, message = cli("sweep", "own.toml", *how)
    assert (status, "another linear.py" in message) == (2, True)


@pytest.fixture
def ray_address(monkeypatch):
    """A Ray cluster on loopback, which talks to nothing else and leaves nothing behind."""
    with tempfile.TemporaryDirectory() as home:  # short, since it will hold sockets
        monkeypatch.setenv("XDG_CACHE_HOME", platformdirs.user_cache_dir())
        monkeypatch.setenv("HOME", home)
        monkeypatch.setenv("RAY_TMPDIR", home)
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback, on Linux too
        cluster_utils = pytest.importorskip("ray.cluster_utils")
        # With the dashboard and usage stats off, this server still asks cloud metadata addresses.
        monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        head = {"num_cpus": 1, "resources": {"TPU": 0}, "include_dashboard": False}
        cluster = cluster_utils.Cluster(initialize_head=True, head_node_args=head)
        yield cluster.address
        cluster.shutdown()


def test_a_ray_cluster_is_sent_the_users_code_and_sends_the_run_back(
    cli, work, ray_address, monkeypatch, tmp_path_factory
):
    Path("nets").mkdir()
    Path("nets/mine.py").write_text("from linear import Linear")
    with Path("video.mp4").open("wb") as video:
        video.truncate(10**9)  # more than Ray would ship
    far = tmp_path_factory.mktemp("far")
    (far / "far_code.py").write_text("def tug(time, angle, speed): return -0.1 * angle")
    (far / "tug.toml").write_text('base = "load"\ndisturbance = "far_code:tug"')
    Path("own.toml").write_text(
        f'network = "nets.mine:Linear"\nsuites = ["{far}/tug.toml"]\narms = 8'
    )
    assert ray_address.startswith("127.0.0.1:")
    monkeypatch.setattr(sweep_job, "subprocess", None)  # so that nothing can train here
    how = "--seeds", 1, "--ray", ray_address, "--out", "runs", "--json"
    status, output, _ = cli("sweep", "own.toml", *how, *QUICK)
    (row,) = json.loads(output)["results"]
    assert (status, row["seeds"], row["rms_interval"]) == (0, [0], None)
    assert row["rms_mrad"] < 5
    assert list(Path("runs/own/seed-0").glob("events.out.tfevents.*"))
    read = json.loads(Path("runs/own/seed-0/job.json").read_text())["files"]
    outside = {f"outside{far}/{name}" for name in ("tug.toml", "far_code.py")}
    assert set(read) == {"nets/mine.py", "linear.py", *outside}
    assert cli("sweep", "own.toml", *how, *QUICK)[2].startswith("1 of 1 runs are finished")


def test_killing_a_sweep_ends_its_runs(work):
    Path("stuck.py").write_text(STUCK)
    Path("stuck.toml").write_text('network = "stuck:Stuck"')
    command = sys.executable, "-m", "subtick", "sweep", "stuck.toml", "--seeds=1", "--out=runs"
    with subprocess.Popen(command) as sweep:
        while not Path("training").exists() and sweep.poll() is None:
            time.sleep(0.1)
        sweep.kill()
    assert Path("training").exists()
    FileLock("alive").acquire(timeout=20)


def test_runs_are_not_scored_across_an_edit(cli, work, monkeypatch):
    def edit_and_fail(*_):
        Path("linear.py").write_text("# another network")
        return sweep_job.Outcome({}, "failed")

    monkeypatch.setattr("subtick.train.sweep.execute", edit_and_fail)
    status, _, message = cli("sweep", "own.toml", "--out", "runs")
    assert (status, "linear.py changed during the sweep" in message) == (2, True)


@pytest.mark.filterwarnings("ignore:training did not improve")
def test_a_run_on_a_python_suite_can_be_repeated_from_its_folder(cli, work, quick_validation):
    Path("tugs.py").write_text("def tug(time, angle, speed): return -0.3 * angle")
    suite = Suite("load", "tug", disturbance=importlib.import_module("tugs").tug, delay=(0, 0.01))
    train_observer("first", suites=["drift", suite], network="outer:Linear", updates=2, arms=4)
    plugins._HANDED.clear()  # as in a new process
    status, _, errors = cli("train", "--config", "first/config.toml", "--out", "again")
    assert status == 0, errors
    first, again = (Path(run, "resume.safetensors").read_bytes() for run in ("first", "again"))
    assert first == again
    assert cli("train", "--resume", "--updates", 3, "--out", "first")[0] == 0
    assert Job.gather(Config.load(Path("first/config.toml"))).contents() == {}


def test_differences_between_configs_are_paired_by_seed():
    errors = {"wide": {0: 2.0, 1: 3.0, 2: 4.0, 3: 9.0}, "narrow": {2: 4.3, 0: 2.1, 1: 3.2}}
    rest = {"suite": "load", "ratio": 1, "filter_ratio": 1, "jitter_mrad": 0}
    rows = [
        {"config": config, "seed": seed, "pair": seed, "rms_mrad": error} | rest
        for config in errors
        for seed, error in errors[config].items()
    ]
    wide, narrow = results = summarise(rows, "wide")
    assert ("pairs" in wide, narrow["pairs"]) == (False, 3)
    wanted = stats.ttest_rel([2.1, 3.2, 4.3], [2, 3, 4]).confidence_interval()
    np.testing.assert_allclose(narrow["difference_interval"], wanted)
    assert narrow["against_ratio"] == pytest.approx(stats.gmean([2 / 2.1, 3 / 3.2, 4 / 4.3]))
    console = Console(width=80, record=True)
    console.print(as_tables({"results": results, "against": "wide", "episodes": 4, "split": ""}))
    assert "+0.200 (-0.048 to +0.448)" in console.export_text()


def test_a_job_holds_every_file_that_its_config_names(work, tmp_path_factory):
    far = tmp_path_factory.mktemp("far") / "arm.toml"
    wanted = ["first/observer.safetensors", "set/data/a.parquet", "set/meta/info.json"]
    for path in map(Path, [far, *wanted, "set/data/camera.mp4", "unrelated.py"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name)
    logs = [{"paths": ["set/data"], "constants": "sticky"}]
    job = Job.gather(Config(constants=str(far), start_from="first", logs=logs))
    assert job.files.pop(job.config["constants"]) == far
    assert not Path(job.config["constants"]).is_absolute()
    assert set(job.files) == set(wanted)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["own.toml", "again/own.toml"], "same file name"),
        (["--seeds", 0], "seeds"),
        (["--suites", "lode"], "unknown suite"),
        (["--jobs", 0], "jobs"),
        (["--episodes", 0], "episodes"),
        (["--against", "own"], "unknown config"),
        (["lost.toml"], "arm.toml does not exist"),
        (["own.toml"], "holds no run of a sweep"),
    ],
)
def test_bad_input_is_refused_before_any_run(cli, work, arguments, cause):
    Path("lost.toml").write_text('constants = "arm.toml"')
    Path("runs/own/seed-1").mkdir(parents=True)
    Path("again").mkdir()
    shutil.copy("own.toml", "again")
    status, _, message = cli("sweep", *arguments, "--out", "runs")
    assert (status, cause in message) == (2, True)
    assert not list(Path("runs").glob("*/seed-0*"))


@given(st.lists(st.floats(0.1, 100), min_size=2, max_size=9, unique=True))
def test_the_interval_across_seeds_is_students_on_logarithms(values):
    mean, interval = across_seeds(values)
    assert mean == pytest.approx(stats.gmean(values))
    wanted = stats.ttest_1samp(np.log(values), 0).confidence_interval()
    np.testing.assert_allclose(np.log(interval), wanted, atol=1e-9)
