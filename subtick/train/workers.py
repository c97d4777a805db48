"""An update's gradient, as the mean over several workers that each roll out some of its arms.

On Linux, all workers but the first are forked processes that share the weights' memory. Elsewhere,
and on one core, they take turns in one process. The result is the same either way.
"""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection

import torch
from torch import Tensor

from subtick.train.sampler import Sampler

Figures = dict[str, float]


class _Worker:
    def __init__(self, sampler: Sampler, weights: Sequence[Tensor], stage: int, index: int) -> None:
        self._losses, self._weights = sampler.losses(stage, index), weights
        self.gradient = [torch.zeros_like(weight).share_memory_() for weight in weights]
        self._random = (
            torch.Generator().manual_seed(hash((sampler.config.seed, stage, index))).get_state()
        )
        self._pipe: Connection | None = None

    def work(self) -> Figures:
        torch.set_rng_state(self._random)
        loss, arm_steps, figures = next(self._losses)
        found = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        for kept, new in zip(self.gradient, found, strict=True):
            kept.copy_(new)
        self._random = torch.get_rng_state()
        return figures | {"loss/total": loss.item(), "arm_steps": arm_steps}

    @contextmanager
    def forked(self) -> Iterator[None]:
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=self._serve, args=(theirs,), daemon=True)
        # The other threads are TensorBoard's, whose locks a worker never takes.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process.start()
        theirs.close()
        try:
            yield
        finally:
            process.kill()
            process.join()
            self._pipe.close()

    def begin(self) -> None:
        if self._pipe:
            self._pipe.send(None)

    def finish(self) -> Figures:
        result = self._pipe.recv() if self._pipe else self.work()
        if isinstance(result, Exception):
            raise result
        return result

    def _serve(self, pipe: Connection) -> None:
        assert self._pipe
        self._pipe.close()  # so that the end of the run, even by a kill, ends this process too
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            while True:
                pipe.recv()
                pipe.send(self.work())
        except (EOFError, ConnectionError):
            pass
        except Exception as error:
            pipe.send(error)


@contextmanager
def gradients(
    sampler: Sampler, weights: Sequence[Tensor], stage: int
) -> Iterator[Callable[[], list[Figures]]]:
    """A function that sets the `weights`' gradients, and returns each worker's figures."""
    workers = [_Worker(sampler, weights, stage, n) for n in range(sampler.config.workers)]

    def take_gradient() -> list[Figures]:
        for worker in workers:
            worker.begin()
        figures = [worker.finish() for worker in workers]
        for weight, *parts in zip(weights, *(worker.gradient for worker in workers), strict=True):
            weight.grad = sum(parts[1:], parts[0]) / len(parts)
        return figures

    with ExitStack() as stack:
        if sys.platform == "linux" and not multiprocessing.current_process().daemon:
            for weight in weights:
                weight.share_memory_()
            for worker in workers[1 : len(os.sched_getaffinity(0))]:
                stack.enter_context(worker.forked())
        yield take_gradient
