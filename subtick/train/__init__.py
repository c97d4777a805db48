"""Learning from episodes and logs: closed-loop training, tuning, fitting, RL and sweeps."""
