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


def ranges(settings: Any) -> dict[str, Range]:
    """Each setting's `Range`. One without lies within a factor of 10 of its default, or of 1."""
    hints, found = get_type_hints(settings, include_extras=True), {}
    for name in settings._fields:
        default = settings._field_defaults[name]
        size = 10 * abs(default) or 1
        found[name] = (
            Range(default / 10, size) if default > 0 else Range(-size, size * (default == 0))
        )
        stated = (
            each for each in getattr(hints[name], "__metadata__", ()) if isinstance(each, Range)
        )
        found[name] = next(stated, found[name])
    return found


def fill(settings: Any, values: Values | None) -> Any:
    """An instance of the NamedTuple class `settings`, with `values` in place of its defaults."""
    if unknown := set(values or ()) - set(settings._fields):
        raise InputError(f"unknown settings {sorted(unknown)}; there are {list(settings._fields)}")
    return settings(*map(float, settings(**values or {})))
