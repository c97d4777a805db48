import pytest
import tomlkit

from subtick import InputError
from subtick.arm.constants import BUILT_IN, as_records, load_constants
from subtick.arm.parameters import max_accel
from subtick.arm.units import JOINT_NAMES
from subtick.files import write_whole

JOINT = BUILT_IN["so101"][0].model_dump(exclude_defaults=True)
GOOD = tomlkit.dumps({"version": 1} | dict.fromkeys(JOINT_NAMES, JOINT))


@pytest.mark.parametrize("text", [GOOD, GOOD.upper(), "\ufeff" + GOOD.replace("\n", "\r\n\r\n")])
def test_a_file_reads_however_it_was_saved(tmp_path, text):
    (tmp_path / "arm.toml").write_text(text, encoding="utf-8", newline="")
    assert load_constants(tmp_path / "arm.toml") == BUILT_IN["so101"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (GOOD[:50], "shoulder_lift|not TOML"),
        (GOOD.replace("version = 1", "version = 99"), "upgrade"),
        (GOOD.replace("kp = 16.0", "kp = nan"), "kp"),
        (GOOD.replace("0.028", "28"), "dead_time"),
        (GOOD.replace("band", "deadband"), "band"),
        ("time,goal\n0,1\n", "not TOML"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "arm.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_constants(tmp_path / "arm.toml")


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    write_whole(tmp_path / "arm.toml", GOOD)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"No space left.*arm\.toml"):
        write_whole(tmp_path / "arm.toml", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == [GOOD]


def test_version_1_gave_the_acceleration_in_rad_s2(tmp_path):
    (tmp_path / "arm.toml").write_text(GOOD.replace("kp = ", "max_accel = 39.0\nkp = "))
    assert max_accel(as_records(tmp_path / "arm.toml")) == pytest.approx(39)
