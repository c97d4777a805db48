"""Between a push and the torque that it gives, for a servo that stands still.

A push is the gap in rad from the reading to the goal. The torque and the start-up `kick` are in
N·m, the `stiffness` in N·m/rad, and `band` is the dead band's half-width in rad. Both functions
take numbers or arrays, in Python and in kernels.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable


@register_jitable
def torque_of(push: Any, stiffness: Any, kick: Any, band: Any) -> Any:
    """The motor's torque under this push, up to its limit."""
    driving = np.maximum(np.abs(push) - band, 0.0)
    return np.sign(push) * (stiffness * driving + kick * (driving > 1e-9))


@register_jitable
def push_for(torque: Any, stiffness: Any, kick: Any, band: Any) -> Any:
    """The push that gives this torque. For less than the kick, it is the edge of the band."""
    return np.sign(torque) * (band + np.maximum(np.abs(torque) - kick, 0.0) / stiffness)
