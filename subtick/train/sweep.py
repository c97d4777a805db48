"""Many training runs, on local processes or on a Ray cluster, and their scores across seeds."""

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from subtick.claims import claim, write_keeping
from subtick.envs.suites import SUITES, get_suite
from subtick.errors import InputError, look_up, require_within
from subtick.eval.evaluate import evaluate
from subtick.eval.outcome import FORMAT_VERSION as RESULTS_VERSION
from subtick.eval.rollout import MAX_EPISODES
from subtick.files import check_version, write_whole
from subtick.train.config import Config
from subtick.train.sweep_job import (
    Digests,
    Job,
    Outcome,
    digests,
    execute,
    execute_on_ray,
    imported_code,
    lifeline,
    unpack,
)
from subtick.train.sweep_report import summarise

FORMAT_VERSION = 1
MAX_RUNS = 10_000
_MARK = rb'^\{\s*"version": \d+,\s*"kind": "simulated",\s*"split":'
_IDENTITY, _SCORES, _FAILURE = "job.json", "scores.json", "failure.txt"

# Of the working folder, Ray ships the code alone, and leaves each node its own subtick.
_NOT_SHIPPED = ["?*.*", "!*.py", ".?*", "/subtick"]

Submit = Callable[["Run"], Future[Outcome]]


@dataclass(frozen=True)
class Scoring:
    """What the runs are scored on; arguments of `evaluate`."""

    suites: list[str]
    episodes: int
    split: str
    seed: int


@dataclass(frozen=True)
class Run:
    name: str  # of the config
    config: Config
    job: Job
    digests: Digests  # of the job's files
    folder: Path  # exists only once the run has finished

    def identity(self, code: Digests) -> dict[str, Any]:
        """Equal for two runs if one's result may stand for the other's."""
        config = self.job.config | {"seed": self.config.seed}
        return {"version": FORMAT_VERSION, "config": config, "files": self.digests | code}

    def finished(self) -> bool:
        """Refuses a folder that holds anything but this very run."""
        if not self.folder.exists():
            return False
        before = _read_json(self.folder / _IDENTITY, FORMAT_VERSION)
        now = self.identity(digests(n for n in before.get("files", ()) if n.endswith(".py")))
        what = "no run of a sweep"
        if before.keys() == now.keys():
            # Both go through `Config`, which fills in the keys that an earlier release lacked.
            old, new = (
                Config(**each["config"]).model_dump() | each["files"] for each in (before, now)
            )
            changed = [
                key for key in new | old if key != "version" and old.get(key) != new.get(key)
            ]
            if not changed:
                return True
            what = f"a run with another {', '.join(changed)}"
        raise InputError(f"{self.folder} holds {what}; remove it, or choose another --out")

    def keep(self, outcome: Outcome) -> None:
        """Put the outcome in place in one move. A failure is set apart, to be tried again."""
        failed = self.folder.with_suffix(".failed")
        note = {_IDENTITY: json.dumps(self.identity(outcome.code), indent=2).encode()}
        if outcome.failure:
            note[_FAILURE] = outcome.failure.encode()
        self.folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder.parent, prefix=".") as scratch:
            draft = Path(scratch, "run")
            unpack(outcome.files | note, draft)
            if (failed / _FAILURE).exists():
                shutil.rmtree(failed)
            draft.rename(failed if outcome.failure else self.folder)

    def scores(self, scoring: Scoring) -> list[dict[str, Any]]:
        """The run's rows from `subtick bench`, with its gain over its own filter's controller.

        They are kept for the next call. A suite's file may change, so its scores are never reused.
        """
        path, config = self.folder / _SCORES, self.config
        ours = config.controller_name(self.folder)
        asked: dict[str, Any] = asdict(scoring) | {"controllers": ["mpca", config.baseline, ours]}
        results, release = _read_json(path, RESULTS_VERSION), {"subtick": version("subtick")}
        if not (
            release.items() <= results.items()
            and asked.items() <= results["bench"].items()
            and set(scoring.suites) <= set(SUITES)
        ):
            scored = evaluate(**asked, rate_hz=config.rates_hz[0], constants=config.constants)
            results = scored.as_json() | release
            write_whole(path, json.dumps(results, indent=2))
        own, classical = (
            [row for row in results["results"] if row["controller"] == name]
            for name in (ours, config.baseline)
        )
        return [
            row | {"filter_ratio": other["rms_mrad"] / row["rms_mrad"]}
            for row, other in zip(own, classical, strict=True)
        ]


def sweep(
    configs: Mapping[str, Config],
    seeds: int,
    out: Path,
    scoring: Scoring,
    against: str | None = None,
    jobs: int | None = None,
    ray_address: str | None = None,
    show: Callable[[str], None] = lambda news: None,
) -> dict[str, Any]:
    """Train each config on `seeds` seeds from its own on, into `out/NAME/seed-N`, and score all.

    Returns the report, which is also written to `out/sweep.json`.
    """
    require_within("the number of seeds", seeds, 1, MAX_RUNS // max(len(configs), 1))
    require_within("the number of episodes", scoring.episodes, 1, MAX_EPISODES)
    if against is not None:
        look_up(configs, against, "config to compare against")
    for suite in scoring.suites:
        get_suite(suite)
    runs = [run for name, config in configs.items() for run in _runs(name, config, seeds, out)]
    with claim(out / "sweep.json", mark=_MARK):
        waiting = [run for run in runs if not run.finished()]
        show(f"{len(runs) - len(waiting)} of {len(runs)} runs are finished already")
        failures = {}
        if waiting:
            with (
                _unedited(waiting),
                _on_ray(ray_address) if ray_address else _local(jobs) as submit,
            ):
                failures = _train(waiting, submit, show)

        rows, failed = [], []
        for run in runs:
            which = {"config": run.name, "seed": run.config.seed}
            pair = {"pair": run.config.seed - configs[run.name].seed}
            if run.folder not in failures:
                try:
                    rows += [which | pair | row for row in run.scores(scoring)]
                except (InputError, OSError) as error:
                    failures[run.folder] = f"cannot be scored: {error}"
            if run.folder in failures:
                failed.append(which | {"cause": failures[run.folder]})
        report = {"version": FORMAT_VERSION, "kind": "simulated", "split": scoring.split}
        report |= {"episodes": scoring.episodes, "against": against}
        report |= {"results": summarise(rows, against), "failed": failed}
        write_keeping({out / "sweep.json": json.dumps(report, indent=2)})
    return report


def _train(runs: list[Run], submit: Submit, show: Callable[[str], None]) -> dict[Path, str]:
    """Returns the cause of each failure, by the run's folder."""
    started, failures = {submit(run): run for run in runs}, {}
    for future in as_completed(started):
        run, error = started.pop(future), future.exception()
        outcome = Outcome({}, f"{type(error).__name__}: {error}") if error else future.result()
        run.keep(outcome)
        if outcome.failure:
            failures[run.folder] = outcome.failure.strip().splitlines()[-1]
        show(f"{run.folder}: {failures.get(run.folder, 'finished')}")
    return failures


@contextmanager
def _unedited(runs: list[Run]) -> Iterator[None]:
    """Runs from before and after an edit must not be scored as one."""
    configs = {run.name: run.config for run in runs}.values()
    before = digests(place for config in configs for place in imported_code(config))
    before |= {place: digest for run in runs for place, digest in run.digests.items()}
    yield
    if edited := [place for place, _ in before.items() - digests(before).items()]:
        raise InputError(
            f"{', '.join(edited)} changed during the sweep, so nothing was scored; the runs are "
            "kept, and the same command tells which of them no longer match"
        )


def _runs(name: str, config: Config, seeds: int, out: Path) -> Iterator[Run]:
    job = Job.gather(config)
    of_files = digests(job.files)
    for seed in range(config.seed, config.seed + seeds):
        seeded = config.model_copy(update={"seed": seed})
        yield Run(name, seeded, job, of_files, out / name / f"seed-{seed}")


@contextmanager
def _local(jobs: int | None) -> Iterator[Submit]:
    jobs = (os.cpu_count() or 1) if jobs is None else jobs
    require_within("the number of jobs", jobs, 1, MAX_RUNS)
    with ThreadPoolExecutor(jobs) as pool, lifeline() as line:  # each thread waits for a process
        try:
            yield lambda run: pool.submit(execute, run.config.model_dump(mode="json"), line)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _on_ray(address: str) -> Iterator[Submit]:
    try:
        import ray
        from ray.exceptions import RuntimeEnvSetupError
    except ImportError as error:
        raise InputError("--ray needs Ray: pip install ray") from error
    try:
        ray.init(
            address,
            runtime_env={"working_dir": ".", "excludes": _NOT_SHIPPED},
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
    except (ConnectionError, ValueError) as error:
        raise InputError(f"cannot join a Ray cluster at {address}: {error}") from error
    except RuntimeEnvSetupError as error:
        raise InputError(f"cannot send this folder's code to the cluster: {error}") from error
    try:
        remote, sent = ray.remote(execute_on_ray), {}

        def submit(run: Run) -> Future[Outcome]:
            if run.name not in sent:
                sent[run.name] = ray.put(run.job.contents())
            return remote.remote(run.identity({})["config"], sent[run.name]).future()

        yield submit
    finally:
        ray.shutdown()


def _read_json(path: Path, newest: int) -> dict[str, Any]:
    """The content of one of our files; nothing if it is absent."""
    if not path.exists():
        return {}
    try:
        content = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is cut short, or is not from a sweep; remove it") from error
    check_version(path, content.get("version"), newest)
    return content
