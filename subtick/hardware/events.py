"""Why a step of the servo loop was not an ordinary one."""

from enum import StrEnum


class Event(StrEnum):
    """What happened in a step. Where several apply, the step reports the last in this list."""

    NONE = ""
    STALLED = "stalled"  # the next action is overdue, so the target rests
    DROPPED = "dropped"  # no reading, so the controller predicted
    LATE = "late"  # the loop missed one or more periods
    SEAM = "seam"  # the roll's action went across ±180°, and the joint waits there
    CONTACT = "contact"  # a joint is blocked, and yields
    SHOOK = "shook"  # a joint oscillates, and gets less of the controller's corrections
    VOLTAGE = "voltage"  # a servo's alarm, which may stand for long while the arm works
    BLIND = "blind"  # no reading for too long: the last goal stands
    HOLD = "hold"  # the caller asked for that, or sent no usable action: the target rests
    FAILED = "failed"  # the controller gave a NaN: the arm stays where it is
    HEAT = "heat"  # a servo's alarms, on which it may let go
    OVERLOAD = "overload"


def gravest(*events: Event) -> Event:
    return max(events, key=_ORDER.index)


_ORDER = list(Event)

# The bits of a servo's Status register. Bit 3 is too much current, and bit 5 a stall.
ALARM_BITS = {Event.VOLTAGE: 0b1, Event.HEAT: 0b100, Event.OVERLOAD: 0b101000}

TROUBLES = {
    Event.FAILED: "the controller gave a NaN or an infinity",
    Event.SHOOK: "a joint oscillated, and was calmed; fit constants to a log from "
    "`subtick excite`, and try them with `subtick desk`",
    Event.SEAM: "wrist_roll's action went across ±180°; the joint waits there until it comes back",
    Event.VOLTAGE: "a servo reports a supply voltage outside its limits",
    Event.HEAT: "a servo reports that it is too hot, and may take its torque off",
    Event.OVERLOAD: "a servo reports an overload, and has cut its torque; free the joint",
}
