"""SkillOS: a curator learns which entries of a frozen player's experience to keep.

It keeps each entry with a probability of its own. A step draws several selections, has the player
play the same new deals with each, and follows the policy gradient of the player's return.
"""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import Field

import games
from agents import Decision
from agents.local.settings import LocalModel
from agents.prompts.experience import Entry, Experience
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.jobs.entrants import enter
from arena.records import Fixture, digest
from games import InputError, Stopped
from games.specs import Options, validate
from selfplay.parts import StepProgress

_SELECTIONS, _LEARNING_RATE = 8, 2.0


class _Size(Options):
    """How long the curator trains."""

    steps: int = Field(ge=1)
    deals: int = Field(ge=1, le=100_000)
    seed: int


class Curator:
    """A logit for each entry: its own bias, and shared weights on what its turns earned.

    Turns in which the same was seen and played are one entry, as the player is shown them.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        groups, by_text = defaultdict(list), defaultdict(list)
        for entry in entries:
            groups[entry.role, entry.text, entry.played].append(entry)
            by_text[entry.role, entry.text].append(entry.payoff)
        self.entries = list(groups.values())
        leads = [fmean(e.payoff for e in own) - fmean(by_text[k[:2]]) for k, own in groups.items()]
        facts = np.array([leads, [math.log(len(own)) for own in self.entries]]).T
        self._facts = (facts - facts.mean(0)) / (facts.std(0) + 1e-9) / math.sqrt(len(facts))
        self.logits = np.zeros(len(self.entries))

    def probabilities(self) -> Any:
        return (1 + np.tanh(self.logits / 2)) / 2

    def learn(self, selections: Any, returns: Sequence[float]) -> None:
        """`selections` has a row of booleans for each of the returns."""
        advantages = (np.array(returns) - fmean(returns)) / (np.std(returns) + 1e-9)
        slope = advantages @ (selections - self.probabilities()) / len(returns)
        self.logits += _LEARNING_RATE * (slope + self._facts @ (self._facts.T @ slope))

    def kept(self, selection: Any) -> tuple[Entry, ...]:
        return tuple(entry for own in compress(self.entries, selection) for entry in own)


def curate(
    game: str,
    agent: str,
    out: str | Path,
    *,
    opponent: str = "random",
    steps: int = 30,
    deals: int = 100,
    seed: int = 0,
    progress: StepProgress | None = None,
) -> dict[str, int]:
    """Train a curator for the experience of an `hf:` agent, and write what it keeps to `out`.

    That is a new `.json` file, which agents take as `experience=FILE`. Returns how many entries
    there were, and how many are kept.
    """
    size = validate(_Size, {"steps": steps, "deals": deals, "seed": seed}, "curate")
    info, file, player, rival = (
        games.info(game),
        Path(out).expanduser(),
        enter(agent),
        enter(opponent),
    )
    settings = player.settings
    if not (isinstance(settings, LocalModel) and isinstance(settings.experience, Experience)):
        raise InputError("a curator needs a local model with experience: hf:MODEL,experience=RUN")
    if not (whole := settings.experience).covers(info.spec):
        raise InputError(f"the experience of {player.name} has nothing of {info.spec} to curate")
    if rival.settings.is_async:
        raise InputError(f"a curator has no budget, so {rival.name} cannot be its opponent")
    if file.suffix.lower() != ".json" or file.exists() or not file.parent.is_dir():
        raise InputError(f"{file} must be a new .json file, in a folder that exists")
    player.check(info)
    rival.check(info)
    agents = {"player": settings.model_copy(update={"experience": None}).build()}
    agents["opponent"] = rival.build()
    table = ("player", *["opponent"] * (info.players - 1))

    def mean_return(kept: tuple[Entry, ...], step: int) -> float:
        shown = kept and Experience(entries=kept, run_seed=whole.run_seed)
        having = settings.model_copy(update={"experience": shown or None})

        def present(decision: Decision, fixture: Fixture, _: object) -> Decision:
            is_players = fixture.seats[decision.seat] == "player"
            return having.with_experience(decision, fixture.seed) if is_players else decision

        # No tournament plays a negative deal, so none judges the curator on what it trained on.
        fresh = range(-step * size.deals, (1 - step) * size.deals)
        fixtures = schedule.fixtures(info.spec, [table], fresh, size.seed)
        matches = play_in_order([replace(each, presenter=present) for each in fixtures], agents)
        if void := next((match for match in matches if not match.returns), None):
            raise Stopped(f"a match of the curator failed: {void.reason}")
        return fmean(match.returns[match.seats.index("player")] for match in matches)

    curator = Curator([entry for entry in whole.entries if entry.game == info.spec])
    rng = np.random.default_rng(int(digest(size.seed, "curator"), 16))
    for step in range(1, size.steps + 1):
        selections = rng.random((_SELECTIONS, len(curator.entries))) < curator.probabilities()
        returns = [mean_return(curator.kept(own), step) for own in selections]
        curator.learn(selections, returns)
        if progress:
            progress(step, size.steps, {"return": fmean(returns)})
    if not (chosen := curator.logits >= 0).any():
        raise Stopped("the curator keeps no entry: this player does best without the experience")
    others = tuple(entry for entry in whole.entries if entry.game != info.spec)
    kept = Experience(entries=curator.kept(chosen) + others, run_seed=whole.run_seed)
    file.write_text(json.dumps(kept.model_dump(), ensure_ascii=False), encoding="utf-8")
    return {"entries": len(chosen), "kept": int(chosen.sum())}
