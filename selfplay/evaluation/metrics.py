"""What a step looked like: its metrics, where they go, and warnings about them."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from torch.utils.tensorboard import SummaryWriter

from arena.records import Match
from arena.reports.training_warnings import GAP, problems
from arena.store import RunWriter
from selfplay.estimators.advantages import ByTurn
from selfplay.estimators.trajectories import POLICY, Batch
from selfplay.objectives.segments import Segment

_ON_PROGRESS_LINE = ("return/", "entropy", "invalid rate", "exploitability")
_log = logging.getLogger("selfplay")


def describe_play(
    matches: Sequence[Match], batch: Batch, advantages: Sequence[ByTurn], name_games: bool
) -> dict[str, float]:
    """Returns are the game's own, without shaping."""
    samples = defaultdict(list)

    def label(game: str, role: str) -> str:
        return f"{game} {role}" if name_games else role

    for match in matches:
        samples["void rate"].append(float(match.outcome == "void"))
        for seat, payoff in enumerate(match.returns):
            if match.seats[seat] == POLICY:
                samples[f"return/{label(match.game, match.roles[seat])}"].append(payoff)
    for played, by_turn in zip(batch, advantages, strict=True):
        samples[f"advantage/{label(played.game, played.role)}"] += [own[0] for own in by_turn]
        for turn in played.turns:
            if turn.reply.tokens:
                samples["reply length"].append(len(turn.reply.tokens))
                samples["invalid rate"].append(not turn.played)
    means = {name: fmean(values) for name, values in samples.items() if values}
    return means | {"matches": len(matches)}


def describe_gap(rescored: Mapping[Segment, Sequence[float]]) -> dict[str, float]:
    """How far a server's log-probabilities of the sampled tokens are from the learner's."""
    gaps, turns = [], []
    for segment, log_p in rescored.items():
        gaps += [abs(a - b) for a, b in zip(log_p, segment.sampled_from or (), strict=True)]
        turns += segment.visits
    return {GAP: fmean(gaps, turns), f"largest {GAP}": max(gaps)}


def advantages_by_match(
    matches: Sequence[Match], batch: Batch, advantages: Sequence[ByTurn]
) -> dict[str, list[float | None]]:
    """Each turn's advantage, as a mean over its tokens; None for a turn that is not the model's."""
    wanted = {id(turn) for match in matches for turn in match.turns}
    found = {
        id(turn): fmean(own)
        for played, by_turn in zip(batch, advantages, strict=True)
        for turn, own in zip(played.turns, by_turn, strict=True)
        if id(turn) in wanted
    }
    return {match.id: [found.get(id(turn)) for turn in match.turns] for match in matches}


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
