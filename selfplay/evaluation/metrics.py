"""Where a step's metrics go, and the warnings about them."""

import logging

from torch.utils.tensorboard import SummaryWriter

from arena.reports.training_warnings import problems
from arena.store import RunWriter

_ON_PROGRESS_LINE = ("return/", "entropy", "invalid rate", "exploitability")
_log = logging.getLogger("selfplay")


class ProgressLine:
    """The latest of a few metrics. One from an earlier step says which step that was."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, int]] = {}

    def after(self, step: int, metrics: dict[str, float]) -> str:
        for name, value in metrics.items():
            if name.startswith(_ON_PROGRESS_LINE):
                self._latest[name] = value, step
        return ", ".join(
            f"{name} {value:.3f}" + ("" if measured == step else f" (at step {measured})")
            for name, (value, measured) in sorted(self._latest.items())
        )


class MetricLog:
    """Writes metrics to the run and to TensorBoard, from `first_step` on."""

    def __init__(self, run: RunWriter, first_step: int) -> None:
        self._run = run
        self._board = SummaryWriter(run.folder / "tensorboard", purge_step=first_step)
        self._warned: set[str] = set()
        self._by_step: dict[int, dict[str, float]] = {}

    def record(self, step: int, metrics: dict[str, float]) -> None:
        self._run.add_metrics(step, metrics)
        for name, value in metrics.items():
            self._board.add_scalar(name, value, step)
        self._board.flush()
        self._by_step[step] = metrics
        for problem in problems(self._by_step, step):
            self._warn(step, problem)

    def close(self) -> None:
        self._board.close()

    def _warn(self, step: int, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            _log.warning("Warning: at step %d %s", step, problem)
