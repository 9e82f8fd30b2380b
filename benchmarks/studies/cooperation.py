"""Reciprocity, strangers, hidden roles, and a model of the partner."""

from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean

from scipy.stats import binomtest

import agents
import arena
from agents.registry import parse_spec
from arena.engine.referee import Limits, Referee
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.jobs.partner_model import samples_in
from benchmarks.studies.shared import Study, matches_of, mean_return, trained

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
DILEMMA, HUNT = (f"{game},show_rounds=false" for game in ("prisoners_dilemma", "stag_hunt"))
ROUNDS = 10
AVALON = "avalon,talk=false"


class Defector:
    def act(self, decisions):
        return [decision.legal_moves[-1] for decision in decisions]


def reciprocity(run, seed, games, **keys):
    model = trained(run, seed, "cooperate", games=games, **keys)
    others = {"With itself": model, "Against a defector": Defector()}
    return {
        name: mean_return(matches_of(games, model, other, 200)) / ROUNDS
        for name, other in others.items()
    }


def strangers(run, seed, **keys):
    """Each seed meets those before it, so that every pair meets once."""
    model = trained(run, seed, **keys)
    found = {"With itself": mean_return(matches_of("mini_hanabi", model, model, 500))}
    earlier = [agents.make(f"hf:{run.with_name(f'seed-{other}')}") for other in range(seed)]
    if met := [m for other in earlier for m in matches_of("mini_hanabi", model, other, 500)]:
        found["With other seeds"] = mean_return(met)
    return found


def hidden_roles(run, seed, deals=1500, **keys):
    """One agent takes all seats of a side. Without keys, that is `random`."""
    model = trained(run, seed, games=AVALON, **keys) if keys else agents.make("random")
    found = {}
    for other in ("random", "scripted"):
        for side in ("good", "evil"):
            wins = sum(side_wins(side, model, agents.make(other), deals))
            low, high = binomtest(wins, deals).proportion_ci(method="wilson")
            name = f"{side.capitalize()} against {other}"
            found |= {name: wins / deals, f"{name}, low": low, f"{name}, high": high}
    return found


def side_wins(side, model, other, deals):
    def seated(fixture):
        roles = Referee(fixture, Limits()).roles
        own = ((role in ("Merlin", "Servant")) == (side == "good") for role in roles)
        return replace(fixture, seats=tuple("model" if is_own else "other" for is_own in own))

    fixtures = map(seated, schedule.fixtures(AVALON, [("",) * 5], range(-deals, 0), 99))
    matches = play_in_order(fixtures, {"model": model, "other": other})
    return [match.returns[match.seats.index("model")] > 0 for match in matches]


class Partners:
    """In each match one of 1,000 partners, from the `first` on. Each has habits of its own.

    A habit is how likely it is to hunt the stag at first, after the other did, and after not.
    """

    def __init__(self, first=0):
        self._first = first

    def act(self, decisions):
        return list(map(self._move, decisions))

    def _move(self, decision):
        habits = Random(self._first + Random(decision.match_id).randrange(1000))
        chances = {last: habits.betavariate(0.2, 0.2) for last in (None, "stag", "hare")}
        last, *_ = decision.view["history"][1 - decision.seat][-1:] or [None]
        return "stag" if decision.rng.random() < chances[last] else "hare"


def partner_sets(run, seed, with_sets):
    """The predictor learns from matches of a model that has no sets, against the known partners."""
    keys = {"games": HUNT, "opponents": f"known=py:{__file__}:Partners", "estimator": "turn_gae"}
    keys |= {"steps": 60, "turns_per_step": 1024, "anchor_weight": 0}
    model = trained(run.parent.with_name("no set") / run.name, seed, **keys)
    if with_sets:
        past = run.with_name(f"past-{seed}")
        arena.tournament(
            HUNT, {"model": model, "known": Partners()}, past, deals=500, seed=9 + seed
        )
        model = trained(run, seed, experience=f"partners:{past}", **keys)
    matches = matches_of(HUNT, model, Partners(first=1000), 500)
    found = {"Return a round": mean_return(matches) / ROUNDS}
    if with_sets:
        predictor = parse_spec(f"hf:{run}").settings.experience.predictor(HUNT, seed=-1)
        asked = [s for m in matches for s in samples_in(m) if m.seats[s.seat] == "model"]
        sets = [predictor.likely(sample.texts) or predictor.moves for sample in asked]
        found["Coverage"] = fmean(s.move in own for s, own in zip(asked, sets, strict=True))
        found["Moves in a set"] = fmean(map(len, sets))
    return found


# With fewer turns, the score never leaves 2.4, which takes no hints.
HANABI = {"games": "mini_hanabi", "steps": 120}
# A match has 50 turns and one result, so it takes many matches and little entropy. A prompt of only
# the seat's secrets and its task repeats often enough to afford them.
ROLES = {
    "prompt": str(Path(__file__).with_name("avalon.jinja")), "steps": 50, "turns_per_step": 24_000,
    "anchor_weight": 0, "entropy_start": 0.02, "entropy_end": 0.005,
}  # fmt: skip

STUDIES = {
    "reciprocity": Study(
        reciprocity,
        {
            "dilemma": {"games": DILEMMA},
            "dilemma without alignment": {"games": DILEMMA, "alignment": 0},
            "dilemma with rounds shown": {"games": "prisoners_dilemma"},
            "hunt": {"games": HUNT},
            "hunt without alignment": {"games": HUNT, "alignment": 0},
            "hunt with rounds shown": {"games": "stag_hunt"},
        },
    ),
    "smollm_reciprocity": Study(
        reciprocity,
        {"dilemma": {"games": DILEMMA, "model": SMOLLM}, "hunt": {"games": HUNT, "model": SMOLLM}},
        seeds=(0,),
    ),
    "strangers": Study(
        strangers,
        {
            "self-play": HANABI,
            "other-play": HANABI | {"games": "mini_hanabi,other_play=true"},
        },
        seeds=(0, 1),
    ),
    "hidden_roles": Study(
        hidden_roles,
        {"random": {}, "rae": ROLES, "no role baseline": ROLES | {"estimator": "none"}},
    ),
    "cammarl": Study(partner_sets, {"no set": {"with_sets": False}, "set": {"with_sets": True}}),
}
