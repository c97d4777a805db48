"""A camera that sees grey, which LeRobot finds as a plug-in."""

from dataclasses import dataclass

import numpy as np
from lerobot.cameras import Camera, CameraConfig


@CameraConfig.register_subclass("grey")
@dataclass
class GreyCameraConfig(CameraConfig):
    pass


class GreyCamera(Camera):
    is_connected = False

    @staticmethod
    def find_cameras():
        return []

    def connect(self, warmup=True):
        self.is_connected = True

    def disconnect(self):
        self.is_connected = False

    def read(self, *_, **__):
        return np.full((self.height, self.width, 3), 128, np.uint8)

    async_read = read_latest = read
