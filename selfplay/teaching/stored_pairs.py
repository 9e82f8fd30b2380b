"""Offline preferences: a stored run's matches, as if the policy had played them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

from agents import Attempt
from arena.records import Match, digest
from arena.store import open_run
from games import GameInfo, InputError
from selfplay.credit.trajectories import POLICY, policy_turns, trajectories
from selfplay.learning.examples import as_own_reply, examples_in
from selfplay.learning.policy import Policy
from selfplay.losses.pairs import pairs_in, why_no_pair
from selfplay.parts import Metrics
from selfplay.rollouts.options import RolloutOptions
from selfplay.rollouts.playing import Played


class StoredPairs:
    """The deals of a stored run that have a pair. Each step draws some of them, whole."""

    def __init__(self, folder: str, played: Sequence[GameInfo], recipe: Any) -> None:
        self._options: RolloutOptions = recipe.options(RolloutOptions)
        specs, mode = [game.spec for game in played], recipe.mode
        deals = defaultdict(list)
        with open_run(folder) as run:
            self._rules = {spec: game.rules for spec, game in run.games().items()}
            for match in run.matches():
                if match.game in specs and _can_be_learned(match, mode):
                    seats = (POLICY,) * len(match.seats)
                    deals[match.game, match.deal, match.seed].append(replace(match, seats=seats))
        self._deals = [deal for deal in deals.values() if pairs_in(trajectories(deal))]
        for spec in specs:
            if not any(deal[0].game == spec for deal in self._deals):
                own = [match for deal in deals.values() for match in deal if match.game == spec]
                raise InputError(f"{folder} has no pair in {spec}: {self._lack(spec, own, mode)}")
        self._rewritten: dict[int, list[Match]] = {}

    def play(self, step: int, policy: Policy, run: object) -> Played:
        """Deals up to `matches_per_step`, or until the step has its turns or distinct prompts."""
        options, rng = self._options, Random(digest(self._options.seed, "offline", step))
        policy.use_wording_of(step)
        matches, prompts, turns = list[Match](), set[object](), 0
        for number in rng.sample(range(len(self._deals)), len(self._deals)):
            if number not in self._rewritten:
                self._rewritten[number] = [self._rewrite(m, policy) for m in self._deals[number]]
            deal = self._rewritten[number]
            matches += rng.sample(deal, len(deal))  # In a large group, the order picks the pairs.
            prompts |= {(turn.prompt, turn.reply.tokens) for m in deal for turn in m.turns}
            turns += sum(len(match.turns) for match in deal)
            if options.turns_per_step:
                is_full = turns >= options.turns_per_step
            else:
                is_full = len(prompts) >= (options.prompts_per_step or math.inf)
            if is_full or len(matches) >= options.matches_per_step:
                break
        return Played(step, matches)

    def report(self, played: Played, *_: object) -> Metrics:
        """Other agents played these matches, so their returns say nothing of the policy."""
        return {"turns": policy_turns(played.matches)}

    def _rewrite(self, match: Match, policy: Policy) -> Match:
        examples = examples_in(match, self._rules[match.game], bool(policy.options.prompt))
        turns = (replace(e.turn, attempts=(Attempt(as_own_reply(policy, e)),)) for e in examples)
        return replace(match, turns=tuple(turns))

    def _lack(self, spec: str, matches: Sequence[Match], mode: str) -> str:
        if spec not in self._rules:
            return f"it played only {', '.join(self._rules) or 'nothing'}"
        if not matches:
            return f"each match was a forfeit, was void, or had moves that mode={mode} cannot make"
        return why_no_pair(trajectories(matches))


def _can_be_learned(match: Match, mode: str) -> bool:
    """A forfeit says nothing of the other seats' moves, and only reply mode writes free text."""
    listed = (turn.move is None or turn.move in turn.legal_moves for turn in match.turns)
    return match.outcome in ("finished", "truncated") and (mode == "reply" or all(listed))
