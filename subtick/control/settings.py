"""Settings of planners and observers: how they are declared and checked."""

from typing import Any, NamedTuple, get_type_hints

from subtick.errors import InputError

Values = dict[str, float]


class Range(NamedTuple):
    """Annotates a setting with where `subtick tune` searches: on a log scale if `low` > 0."""

    low: float
    high: float


class NoSettings(NamedTuple):
    pass


def ranges(settings: type) -> dict[str, Range]:
    hints = get_type_hints(settings, include_extras=True)
    return {
        name: hint.__metadata__[0] for name, hint in hints.items() if hasattr(hint, "__metadata__")
    }


def fill(settings: Any, values: Values | None) -> Any:
    """An instance of the NamedTuple class `settings`, with `values` in place of its defaults."""
    if unknown := set(values or ()) - set(settings._fields):
        raise InputError(f"unknown settings {sorted(unknown)}; there are {list(settings._fields)}")
    return settings(*map(float, settings(**values or {})))
