"""Learning from episodes and logs: closed-loop training, tuning, RL and sweeps."""
