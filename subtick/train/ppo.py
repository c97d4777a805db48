"""Training an observer by Stable-Baselines3's PPO, from the tracking error alone.

The run's folder, stages, validation and checkpoints are those of the closed-loop trainer. An update
is one rollout and its epochs.
"""

import math
import time
from collections.abc import Iterator

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from torch import nn

from subtick.envs.sb3 import TrackVecEnv
from subtick.errors import NotFiniteError
from subtick.learned.actor import Actor
from subtick.train.config import PpoSettings
from subtick.train.trainer import Trainer
from subtick.train.wrappers import EachJoint, ObserverAction


class PpoTrainer(Trainer):
    network: Actor

    def _prepare(self) -> None:
        actor, self.model = self.network, self._make_model(self.config.ppo or PpoSettings())
        policy = self.model.policy
        actor.hidden, actor.decode = policy.mlp_extractor.policy_net, policy.action_net
        # A step of size zero makes Adam allocate its state, which a resumed run then fills.
        for parameter in policy.parameters():
            parameter.grad = torch.zeros_like(parameter)
        policy.optimizer.step()

    def _make_model(self, ppo: PpoSettings) -> PPO:
        config, design = self.config, self.design
        arms = TrackVecEnv(
            config.arms, suite=ppo.suite, rate_hz=config.rates_hz[0], constants=config.constants
        )
        env = EachJoint(ObserverAction(arms, "mpc", design.filter, self.network.actions, design))
        model = PPO(
            "MlpPolicy",
            env,
            learning_rate=config.learning_rate,
            n_steps=config.window,
            batch_size=math.ceil(config.window * env.num_envs / ppo.minibatches),
            n_epochs=ppo.epochs,
            gamma=ppo.gamma,
            gae_lambda=ppo.gae_lambda,
            clip_range=ppo.clip_range,
            max_grad_norm=config.max_gradient,
            policy_kwargs={
                "net_arch": [self.network.width] * 2,
                "activation_fn": nn.SiLU,
                "log_std_init": math.log(ppo.first_std),
            },
            seed=config.seed,
            device="cpu",
        )
        model.set_logger(Logger(None, []))
        model.lr_schedule = lambda _: (
            config.learning_rate * (1 - self.progress.update / config.updates)
        )
        return model

    def _stage(self, until: int) -> Iterator[None]:
        config, progress, model = self.config, self.progress, self.model
        first = progress.update
        model.set_random_seed(int(np.random.default_rng([config.seed, first]).integers(2**32)))
        while progress.update < until:
            started, fresh = time.perf_counter(), progress.update == first
            try:
                model.learn(1, reset_num_timesteps=fresh)  # rounded up to one rollout
            except ValueError as error:
                if "distribution Normal" not in str(error):
                    raise
                raise NotFiniteError("the policy's mean or spread has overflowed") from error
            progress.update += 1

            figures = dict(model.logger.name_to_value)
            general = {"loss/total": figures.pop("train/loss")}
            general["train/learning_rate"] = figures.pop("train/learning_rate")
            arm_steps = config.arms * config.window
            general["train/arm_steps_per_s"] = arm_steps / (time.perf_counter() - started)
            own = {tag.replace("train/", "ppo/"): value for tag, value in figures.items()}
            self.dashboard.log(progress.update, general | own)
            yield

    def _tensors(self) -> dict[str, torch.Tensor]:
        policy = self.model.policy
        return {f"policy.{name}": tensor for name, tensor in policy.state_dict().items()} | {
            f"optimiser.{name}.{part}": tensor
            for name, parameter in policy.named_parameters()
            for part, tensor in policy.optimizer.state[parameter].items()
        }
