"""`Follower` on a stand-in for LeRobot's robot and bus, whose servos stand still."""

from types import SimpleNamespace

import numpy as np
import pytest

from subtick import InputError, Suite
from subtick.arm.constants import as_records
from subtick.arm.parameters import dead_band
from subtick.arm.units import JOINT_NAMES, TICK
from subtick.hardware import SimulatedFollower
from subtick.hardware.follower import Follower
from subtick.sysid.excitation import CENTRE

MOTORS = (*JOINT_NAMES, "gripper")
POSE = np.array([2000, 1500, 2600, 2300, 1900, 2100])
SAG = np.array([0, 40, -25, -7, 1, 0])  # ticks from the reading to the goal, on a raised arm
FACTORY = {
    **{"P_Coefficient": 32, "I_Coefficient": 0, "D_Coefficient": 32, "Operating_Mode": 0},
    **{"Maximum_Acceleration": 50, "CW_Dead_Zone": 1, "CCW_Dead_Zone": 1},
    "Minimum_Startup_Force": 16,
}
VOLATILE = {"Torque_Enable": 0, "Lock": 1, "Acceleration": 0, "Torque_Limit": 1000, "Status": 0}
LEROBOT = as_records("lerobot")
STALL, HEAT = 0b100000, 0b100


class Bus:
    """What LeRobot's bus does to six STS3215, which start limp and with a stale goal."""

    def __init__(self):
        values = FACTORY | VOLATILE | {"Present_Position": POSE, "Goal_Position": 2047}
        values |= {"Present_Load": 4 * SAG, "Present_Temperature": 31 + np.arange(6)}
        self.now = {name: np.full(6, value) for name, value in values.items()}
        self.saved = {name: self.now[name].copy() for name in FACTORY}
        self.is_connected, self.deaf_to, self.drops = False, None, 0
        self.duties = []  # (5,) ‰ without the start-up force, after each write

    def connect(self):
        self.is_connected = True

    def disconnect(self, disable_torque):
        if disable_torque:
            self.disable_torque()
        self.is_connected = False

    def sync_read(self, name, normalize=True, num_retry=0):
        return dict(zip(MOTORS, self._unit(self.now[name], normalize).tolist(), strict=True))

    def sync_write(self, name, values, normalize=True):
        values = values if isinstance(values, dict) else dict.fromkeys(MOTORS, values)
        now = self.now
        for motor, value in values.items() if name != self.deaf_to else ():
            j = MOTORS.index(motor)
            self.drops += name == "Torque_Enable" and j < 5 and now[name][j] > value
            now[name][j] = int(value * 4095 / 360 + 2047.5 + 1e-9) if normalize else value
            now["Torque_Enable"][j] |= name == "Goal_Position"
            if name in self.saved and not now["Lock"][j]:
                self.saved[name][j] = value
        error = now["Goal_Position"] - now["Present_Position"]
        duty = (error - np.clip(error, -1, 1)) * now["P_Coefficient"] / 4 * now["Torque_Enable"]
        self.duties.append(duty[:5])

    def set(self, **registers):
        for name, value in registers.items():
            self.sync_write(name, value, normalize=False)

    def enable_torque(self, num_retry=0):
        self.set(Torque_Enable=1, Lock=1)

    def disable_torque(self):
        self.set(Torque_Enable=0, Lock=0)

    def configure_motors(self):
        self.set(Maximum_Acceleration=254, Acceleration=254)

    def _unit(self, raw, normalize):
        return (raw - 2047.5) * 360 / 4095 if normalize else raw


class Robot:
    """LeRobot 0.7's follower."""

    is_calibrated = True
    is_connected = property(lambda self: self.bus.is_connected)

    def __init__(self, bus, p=16, i=0, d=32):
        self.bus, self.cameras = bus, {}
        self.clock = SimpleNamespace(sleep=lambda seconds: None)
        self.config = SimpleNamespace(
            use_degrees=True,
            position_p_coefficient=p,
            position_i_coefficient=i,
            position_d_coefficient=d,
        )
        whole_turn = SimpleNamespace(drive_mode=0, range_min=0, range_max=4095)
        self.calibration = dict.fromkeys(MOTORS, whole_turn)
        self._gains = {"P_Coefficient": p, "I_Coefficient": i, "D_Coefficient": d}

    def configure(self):
        self.bus.disable_torque()
        self.bus.configure_motors()
        self.bus.set(Operating_Mode=0, **self._gains)
        self.bus.enable_torque()

    def get_observation(self):
        return {f"{motor}.pos": at for motor, at in self.bus.sync_read("Present_Position").items()}

    def send_action(self, action):
        self.bus.sync_write("Goal_Position", {key[:-4]: at for key, at in action.items()})
        return action

    def disconnect(self):
        self.bus.disconnect(self.config.disable_torque_on_disconnect)


def connected(bus, servos="stock", **flags):
    follower = Follower(Robot(bus, **flags), servos)
    follower.connect()
    return follower


@pytest.fixture
def raised():
    """The bus of an arm that an earlier run has left holding itself up."""
    bus = Bus()
    follower = connected(bus)
    bus.set(Goal_Position=dict(zip(MOTORS, POSE + SAG, strict=True)))
    follower.disconnect()
    bus.drops, bus.duties = 0, bus.duties[-1:]
    return bus


def told(follower, constants=LEROBOT, **options):
    return follower.with_registers(constants, **options)


def test_a_limp_arm_gets_its_torque_where_it_lies_and_lerobots_registers():
    bus = Bus()
    follower = connected(bus)
    assert bus.now["Torque_Enable"].all()
    assert not np.any(bus.duties)
    assert (bus.now["Goal_Position"] == POSE).all()
    assert (told(follower) == LEROBOT).all()


def test_a_raised_arm_keeps_its_torque_and_its_goal_even_if_one_joint_went_limp(raised):
    raised.now["Torque_Enable"][3] = 0
    connected(raised)
    assert (raised.drops, raised.now["Torque_Enable"].all()) == (0, True)
    assert (raised.now["Goal_Position"] - POSE).tolist() == [0, 40, -25, 0, 1, 0]


def test_lerobots_flags_take_effect_on_a_raised_arm_without_a_jump(raised):
    raised.now["I_Coefficient"][:] = 4
    constants = told(connected(raised, p=32, d=20))
    assert [raised.now[f"{gain}_Coefficient"].tolist() for gain in "PID"] == [
        [value] * 6 for value in (32, 0, 20)
    ]
    assert (constants["p_gain"].tolist(), constants["d_gain"].tolist()) == ([32] * 5, [20] * 5)
    assert raised.drops == 0
    assert np.abs(raised.duties - raised.duties[0]).max() < 25  # of 156; at once, it would double


def test_a_servo_in_another_mode_is_put_into_position_mode(raised):
    raised.now["Operating_Mode"][4] = 1
    connected(raised)
    assert not raised.now["Operating_Mode"].any()


def test_an_i_gain_is_refused(raised):
    with pytest.raises(InputError, match="position_i_coefficient"):
        connected(raised, i=2)
    robot, raised.now["I_Coefficient"][2] = Robot(raised), 4
    robot.config = SimpleNamespace(use_degrees=True)  # LeRobot 0.4 has no flags
    with pytest.raises(InputError, match="have an I gain"):
        Follower(robot).connect()
    assert (raised.drops, raised.is_connected) == (0, False)


@pytest.mark.parametrize(
    ("registers", "name", "value"),
    [
        ({"D_Coefficient": 8}, "d_gain", 8),
        ({"Acceleration": 100}, "acceleration", 100),
        ({"Maximum_Acceleration": 50}, "acceleration", 50),
        ({"Maximum_Acceleration": 50, "Acceleration": 0}, "acceleration", 50),
        ({"Maximum_Acceleration": 0}, "acceleration", 0),
        ({"CW_Dead_Zone": 2, "CCW_Dead_Zone": 4}, "dead_zone", 3),
        ({"Minimum_Startup_Force": 40}, "startup_force", 40),
        ({"Minimum_Startup_Force": 16 + 256 * 9}, "startup_force", 16),
        ({"Torque_Limit": 485}, "max_torque", LEROBOT["max_torque"][0] / 2),
    ],
)
def test_the_model_is_told_an_owners_registers(raised, registers, name, value):
    raised.connect()
    raised.set(**registers)
    expected = LEROBOT.copy()
    expected[name] = value
    found = told(connected(raised))
    for each in expected.dtype.names:
        assert found[each] == pytest.approx(expected[each], rel=0.002), each


def test_a_fit_is_trusted_under_lerobots_registers_and_its_band_is_not_counted_twice(raised):
    fit = LEROBOT.copy()
    fit["d_gain"], fit["acceleration"], fit["band"] = 27, 400, 3 * TICK
    assert (told(connected(raised), fit) == fit).all()
    raised.set(CW_Dead_Zone=4, CCW_Dead_Zone=4)
    assert dead_band(told(connected(raised), fit)) == pytest.approx(4 * TICK)


@pytest.mark.parametrize("locked", [0, 1])
def test_stiff_servos_are_told_never_saved_and_undone_without_a_jump(raised, locked):
    raised.connect()
    raised.now["Lock"][:] = locked
    before = {name: each.copy() for name, each in raised.now.items() if name != "Lock"}
    follower = connected(raised, "stiff")
    assert raised.now["P_Coefficient"].tolist() == [32] * 5 + [16]
    assert raised.now["Maximum_Acceleration"].tolist() == [0] * 5 + [254]
    assert (told(follower) == as_records("stiff")).all()
    assert (told(follower, stock=True) == LEROBOT).all()
    assert (raised.saved["P_Coefficient"] == 16).all()
    assert (raised.saved["Maximum_Acceleration"] == 254).all()

    follower.disconnect()
    for name, each in before.items():
        assert np.abs(raised.now[name] - each).max() <= (name == "Goal_Position"), name
    assert raised.drops == 0
    assert np.abs(raised.duties - raised.duties[0]).max() < 25


@pytest.mark.parametrize("moving", [False, True])
def test_a_simulated_arm_with_200_g_stays_put_when_its_servos_turn_stock_again(moving):
    ends = []
    for undone in (False, True):
        robot = SimulatedFollower(suite=Suite("lerobot", payload=0.2), pose=CENTRE)
        follower = Follower(robot, "stiff")
        follower.connect()
        follower.write(follower.present_goal() + np.array([100, -100, 0, 0, 0]), {})
        robot.clock.sleep(0.02 if moving else 1)
        if undone:
            follower.disconnect()
        robot.clock.sleep(1)
        ends.append(robot.clock.angle.copy())
    assert np.abs(ends[1] - ends[0]).max() < 3 * TICK


def test_servos_that_do_not_take_a_write_are_left_as_they_were(raised):
    raised.deaf_to = "P_Coefficient"
    with pytest.raises(ConnectionError, match=r"do not take .* P_Coefficient"):
        connected(raised, "stiff")
    assert (raised.now["Maximum_Acceleration"] == 254).all()
    assert np.abs(raised.duties - raised.duties[0]).max() < 25
    assert not raised.is_connected


def test_stiff_needs_registers():
    robot = Robot(Bus())
    del robot.bus
    with pytest.raises(InputError, match="no registers to write"):
        Follower(robot, "stiff")


@pytest.mark.parametrize("release", [False, True])
def test_the_gripper_lets_go_at_exit(raised, release):
    connected(raised).disconnect(release)
    assert raised.now["Torque_Enable"].tolist() == [not release] * 5 + [0]


def test_a_grasp_is_no_alarm_but_a_hot_gripper_is(raised):
    follower = connected(raised)
    raised.now["Status"][[1, 5]] = STALL, STALL | HEAT
    assert follower.status().tolist() == [0, STALL, 0, 0, 0, HEAT]


def test_load_and_temperature_are_the_joints(raised):
    follower = connected(raised)
    assert follower.loads().tolist() == [0, 160, -100, -28, 4]
    assert follower.temperatures().tolist() == [31, 32, 33, 34, 35]
