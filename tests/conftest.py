import sys
from pathlib import Path

import pytest
from hypothesis import settings

from subtick.cli import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def public_data():
    """Other people's recordings and the vendor's model, which the repository does not hold."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public recordings and the vendor's model beside the checkout")
    return folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run `subtick ARGS` in this process; returns (exit status, stdout, stderr)."""

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["subtick", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def quick_validation(monkeypatch):
    """A short training run would spend most of its time validating."""
    monkeypatch.setattr("subtick.train.validation._EPISODES", 12)
