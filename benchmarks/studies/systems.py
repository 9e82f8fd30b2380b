"""HiPER, InfoPO, Self-Challenging, SkillOS, Agent-Omit, and the clips of ST-PPO and DAPO."""

from statistics import fmean

import agents
import arena
import games
import selfplay
from agents.types import sample
from benchmarks.studies.cooperation import SMOLLM
from benchmarks.studies.shared import Study, late_mean, matches_of, mean_return, trained
from games.subgoals import read_text

PIG = "pig,target=20"


class BestAtPig:
    """The solution of the plain game. It takes the first goal, and keeps it."""

    def act(self, decisions):
        return list(map(self._reply, decisions))

    def _reply(self, decision):
        has_goals = "goals" in decision.view
        text, stage, _ = read_text(decision.text) if has_goals else (decision.text, "move", None)
        if stage != "move":
            return decision.legal_moves[0]
        return sample(games.equilibrium(PIG)[text], decision.rng)


def pig(run, seed, game, estimator):
    """All arms play as many matches. The turns about goals come on top."""
    size = {"steps": 60, "turns_per_step": None, "prompts_per_step": None, "matches_per_step": 64}
    model = trained(run, seed, games=game, estimator=estimator, **size)
    found = {"Return against the solution": mean_return(matches_of(game, model, BestAtPig(), 2500))}
    return found | ({"Switch rate": late_mean(run, "switch rate")} if estimator == "hiper" else {})


def hanabi(run, seed, **keys):
    """On a budget at which plain self-play does not yet learn to hint."""
    size = {"games": "mini_hanabi", "steps": 90, "turns_per_step": 2048, "group_size": 2}
    size |= {"entropy_start": 0.2, "anchor_weight": 0, "visit_power": 1, "prior_turns": 0}
    model = trained(run, seed, estimator="mars", beta1=0.9, **size, **keys)
    return {"Score with itself": mean_return(matches_of("mini_hanabi", model, model, 500))}


def openings(run, seed, **keys):
    """Both arms with openings play four matches from one for each match of the plain game."""
    model = trained(run, seed, steps=100, turns_per_step=1536, **keys)
    return {
        "Return against random": mean_return(
            matches_of("tic_tac_toe", model, agents.make("random"), 1000)
        ),
        "Exploitability": arena.exploitability("tic_tac_toe", model).exploitability,
    }


def curated(run, seed, shown):
    """The experience is of random play, so it has good moves and bad ones."""
    past, player = run.parent.parent / f"past-{seed}", f"hf:{SMOLLM},prompt=brief"
    arena.tournament("kuhn_poker", ["random", "other=random"], past, deals=300, seed=100 + seed)
    experience = {"none": "none", "all": past, "curated": run.with_suffix(".json")}[shown]
    found, run_player = {}, f"{player},experience={past},experience_count=1"
    if shown == "curated":
        experience.parent.mkdir(parents=True, exist_ok=True)
        experience.unlink(missing_ok=True)
        found["Entries kept"] = selfplay.curate("kuhn_poker", run_player, experience, seed=seed)[
            "kept"
        ]
    count = ",experience_count=1" * (shown != "none")
    model = agents.make(f"{player},experience={experience}{count}")
    return {
        f"Return against {other}": mean_return(
            matches_of("kuhn_poker", model, agents.make(other), 5000)
        )
        for other in ("random", "nash")
    } | found


def thoughts(run, seed, **keys):
    """A short warm start on turns without a thought gets the model to try omitting one."""
    start = {"warm_start_agent": "random", "warm_start_updates": 5, "warm_start_rate": 8e-3}
    size = {"steps": 60, "turns_per_step": 512, "matches_per_step": 256, "temperature": 1}
    model = trained(run, seed, games="tic_tac_toe", mode="reason", **start, **size, **keys)
    matches = matches_of("tic_tac_toe", model, agents.make("random"), 500)
    turns = [turn for m in matches for turn in m.turns if m.seats[turn.seat] == "model"]
    return {
        "Tokens a turn": fmean(len(turn.reply.tokens) for turn in turns),
        "Return against random": mean_return(matches),
    }


def clipping(run, seed, **keys):
    """With four passes over each step, so that the clip binds."""
    size = {"steps": 40, "turns_per_step": 512, "updates_per_step": 4, "max_tokens": 5}
    size |= {"learning_rate": 1e-3, "warm_start_rate": 4e-3}
    model = trained(run, seed, games="kuhn_poker", mode="reply", **size, **keys)
    return {
        "Exploitability": arena.exploitability("kuhn_poker", model, samples=300).exploitability,
        "Clip fraction": late_mean(run, "clip fraction", share=1),
    }


GOALS = f"{PIG},subgoals=2"

STUDIES = {
    "hiper": Study(
        pig,
        {
            "turn_gae": {"game": PIG, "estimator": "turn_gae"},
            "turn_gae with goals": {"game": GOALS, "estimator": "turn_gae"},
            "hiper": {"game": GOALS, "estimator": "hiper"},
        },
    ),
    "infopo": Study(
        hanabi,
        {
            "neither": {},
            "igpo": {"belief_reward": 0.5, "belief_model": "probe"},
            "infopo": {"feedback_reward": 0.5},
        },
    ),
    "self_challenging": Study(
        openings,
        {
            "no openings": {"games": "tic_tac_toe"},
            "random openings": {
                "games": {"tic_tac_toe": 1, "tic_tac_toe,opening=3": 4},
                "group_size": 4,
            },
            "own openings": {
                "games": ["tic_tac_toe", "tic_tac_toe,task_moves=3"],
                "estimator": "self_challenging",
            },
        },
    ),
    "skillos": Study(
        curated,
        {
            "no experience": {"shown": "none"},
            "plain retrieval": {"shown": "all"},
            "curated": {"shown": "curated"},
        },
    ),
    "agent_omit": Study(thoughts, {"unpaid": {}, "paid": {"omit_reward": 0.3}}),
    "clipping": Study(
        clipping,
        {
            "ppo": {},
            "dapo": {"clip_above": 0.28},
            "turn ratio": {"ratio": "turn"},
            "st-ppo": {"ratio": "turn", "clip_correction": True},
        },
    ),
}
