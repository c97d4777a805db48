"""A camera that sees grey, which LeRobot finds as a plug-in."""

import time
from dataclasses import dataclass

import numpy as np
from lerobot.cameras import Camera, CameraConfig


@CameraConfig.register_subclass("grey")
@dataclass
class GreyCameraConfig(CameraConfig):
    slow_frames: int = 0  # that take 55 ms each, after the first 30


class GreyCamera(Camera):
    is_connected = False

    def __init__(self, config):
        super().__init__(config)
        self._slow, self._frames = range(30, 30 + config.slow_frames), 0

    @staticmethod
    def find_cameras():
        return []

    def connect(self, warmup=True):
        self.is_connected = True

    def disconnect(self):
        self.is_connected = False

    def read(self, *_, **__):
        if self._frames in self._slow:
            time.sleep(0.055)
        self._frames += 1
        return np.full((self.height, self.width, 3), 128, np.uint8)

    async_read = read_latest = read
