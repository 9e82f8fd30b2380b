"""Lets workers play the next steps while this one is learned from, and corrects for the delay."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from arena.jobs.agent_pool import AgentPool
from arena.records import Match
from selfplay.experience import Experience
from selfplay.lineup import Lineup
from selfplay.recipe import Recipe
from selfplay.rescoring import Rescorer


class Pipeline:
    """It runs dry at each checkpoint, so that a continued run meets the same delays."""

    def __init__(self, recipe: Recipe, agent_pool: AgentPool) -> None:
        self._recipe, self._agent_pool = recipe, agent_pool
        self._thread = ThreadPoolExecutor(1)
        self._ahead: dict[int, tuple[Future[list[Match]], int]] = {}

    def matches(self, step: int, line_up: Callable[[int], Lineup]) -> tuple[list[Match], int]:
        """A step's matches, and by how many steps the weights that played them are behind."""
        if step in self._ahead:
            playing, begun = self._ahead.pop(step)
            matches = playing.result()
        else:
            matches, begun = line_up(step).play(self._agent_pool), step
        for later in range(step + 1, step + self._recipe.max_staleness + 1):
            if self._recipe.is_checkpoint(later - 1):
                break
            if later not in self._ahead:
                self._ahead[later] = (
                    self._thread.submit(line_up(later).play, self._agent_pool),
                    step,
                )
        return matches, step - begun

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


def bring_up_to_date(rescorer: Rescorer, batch: Sequence[Experience], cap: float) -> None:
    """Weigh what older weights played so that it stands for the present ones."""
    for seen, log_p in zip(batch, rescorer.log_probabilities(batch), strict=True):
        reweigh(seen, log_p, cap)


def reweigh(seen: Experience, log_p: list[float], cap: float) -> None:
    """By truncated importance weights: present over past probability, and at most `cap`."""
    for at, (now, then) in enumerate(zip(log_p, seen.sampled_from or log_p, strict=True)):
        weight = math.exp(min(now - then, math.log(cap)))
        seen.gains[at] *= weight
        seen.setbacks[at] *= weight
        if seen.moves:  # A move's mean advantage stays what it was.
            seen.visits[at] *= weight
    seen.sampled_from = log_p
