"""One arm of the plug-in's robots: a bridge that is made from flags, and keeps logs."""

import logging
from datetime import datetime
from pathlib import Path
from typing import Any

import platformdirs

from lerobot_robot_subtick.config import ArmFlags, RobotFlags
from subtick import make_controller
from subtick.control.controller import Controller
from subtick.errors import UntrainedRateError
from subtick.hardware import Bridge, Limits

logger = logging.getLogger(__name__)


class Arm(Bridge):
    """`side` is `left` or `right` for one of two arms."""

    def __init__(self, plain: Any, flags: RobotFlags, own: ArmFlags, side: str = "") -> None:
        super().__init__(
            plain,
            _controller(flags, own),
            Limits() if own.payload is None else Limits(payload=own.payload),
            follow=flags.follow,
            reference=own.reference,
            servos=flags.servos,
        )
        self._release = own.disable_torque_on_disconnect
        usual = platformdirs.user_data_path("subtick") / str(plain.id)
        self._folder = Path(flags.log_dir, side) if flags.log_dir else usual

    def connect(self, calibrate: bool = False) -> None:
        if not self.is_connected:
            self._folder.mkdir(parents=True, exist_ok=True)
            self.log_path = self._folder / f"{datetime.now():%Y-%m-%d_%H-%M-%S.%f}.csv"
            logger.info("subtick: logging to %s", self.log_path)
        super().connect()

    def get_observation(self) -> dict[str, Any]:
        return self.follower.watermarked(super().get_observation())

    def disconnect(self, release: bool = False) -> None:
        log = self.log_path
        super().disconnect(release or self._release)
        if log and log.exists():
            print(
                f"subtick: wrote {log}. `subtick fit {log.parent}` learns this arm from its logs."
            )


def _controller(flags: RobotFlags, own: ArmFlags) -> Controller:
    if flags.rate_hz is not None:
        return make_controller(flags.controller, own.constants, flags.rate_hz)
    try:
        return make_controller(flags.controller, own.constants, 60)
    except UntrainedRateError:
        return make_controller(flags.controller, own.constants, 30)
