"""The rows of method_comparison.py: each method's keys, and the games in which its claim applies.

A key whose value must first be made, such as a teacher's run, is a function of a folder to make it
in and the game.
"""

import arena

EVERYWHERE = "leduc tic_tac_toe pig hanabi"
GROUPS = {"group_size": 4}
DISTIL = {"objective": "distil", "teacher": "nash"}
ADVICE = """\
- With the best card, bet or raise, and never fold.
- With the worst card, fold to a bet, and bluff now and then.
"""


def mixed_tournament(folder, game):
    """Stored matches of good and bad play, with about as many turns as another method plays."""
    out, players = folder / f"mixed {game}", {"a": "nash", "b": "nash", "random": "random"}
    arena.tournament(game, players, out, deals=2000, seed=100)
    return str(out)


def teachers_matches(folder, game):
    out = folder / f"nash {game}"
    arena.tournament(game, {"a": "nash", "b": "nash"}, out, deals=500, seed=100)
    return str(out)


def advice_file(folder, game):
    """It stands in for an evolution's insights, which would need a far larger model."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "advice.txt").write_text(ADVICE)
    return str(folder / "advice.txt")


def with_rules(folder, game):
    """The advice goes with the rules, which the small model's own prompt leaves out."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "rules.jinja").write_text("{{ rules.splitlines()[2:] | join(' ') }}\n{{ text }}")
    return str(folder / "rules.jinja")


# A turn of choose mode has one step, which makes hierarchical the same as turn_gae.
# TRACE asks for a guess in words, which the small model cannot give. IGPO is in studies/.
METHODS = {
    "rae": (EVERYWHERE, {}),
    "no role baseline": ("leduc tic_tac_toe", {"estimator": "none"}),
    "no anchor": ("leduc", {"anchor_weight": 0}),
    "no entropy": ("leduc", {"entropy_start": 0, "entropy_end": 0}),
    "adam": ("tic_tac_toe", {"optimiser": "adam", "learning_rate": 1e-3}),
    "reinforce": ("tic_tac_toe", {"objective": "reinforce"}),
    "mirror": ("leduc", {"objective": "mirror"}),
    # Baselines from groups.
    "grpo": ("leduc", {"estimator": "grpo", **GROUPS}),
    "rloo, magrpo": ("leduc hanabi", {"estimator": "rloo", **GROUPS}),
    "agentwise": ("hanabi", {"estimator": "agentwise", **GROUPS}),
    "starpo": ("tic_tac_toe", {"estimator": "grpo", "keep_groups": 0.25, **GROUPS}),
    "agentrl": ("leduc", {"normalise_by_game": True}),
    "aem": ("tic_tac_toe", {"surprisal_scaling": 1, **GROUPS}),
    # Credit over turns, and hidden information.
    "mars": ("pig", {"estimator": "mars"}),
    "turn_gae": (EVERYWHERE, {"estimator": "turn_gae"}),
    "vrpo": (EVERYWHERE, {"estimator": "vrpo"}),
    "sweet_rl": ("leduc", {"estimator": "sweet_rl"}),
    "archer": ("leduc pig", {"estimator": "archer"}),
    "seeupo": ("tic_tac_toe", {"turn_stages": 3}),
    # Branches and curricula.
    "tree_grpo": ("tic_tac_toe", {"estimator": "tree_grpo"}),
    "branpo": ("tic_tac_toe", {"estimator": "branpo"}),
    "at2po": ("tic_tac_toe", {"estimator": "at2po"}),
    "at2po by value": ("tic_tac_toe", {"estimator": "at2po", "node_advantage": "value"}),
    "random_branches": ("tic_tac_toe", {"sampler": "random_branches"}),
    "rods": ("tic_tac_toe", {"sampler": "rods"}),
    "sentinel": ("tic_tac_toe", {"sampler": "sentinel"}),
    "sead": ("tic_tac_toe", {"sampler": "sead", "opponents": ["random", "self"]}),
    "scaling_inter": (
        "pig",
        {"sampler": "scaling_inter", "stage_max_turns": [20, 40, 1000], "stage_steps": 25},
    ),
    # Pairs.
    "dpo": ("leduc tic_tac_toe", {"objective": "dpo"}),
    "dpo, weighed pairs": ("leduc", {"objective": "dpo", "weigh_pairs": True}),
    "dpo on branches": (
        "tic_tac_toe",
        {"objective": "dpo", "sampler": "random_branches", "group_size": 1},
    ),
    "kto": ("tic_tac_toe", {"objective": "kto"}),
    "dmpo": ("tic_tac_toe", {"objective": "dmpo"}),
    "sdpo": ("tic_tac_toe", {"objective": "sdpo"}),
    # The model as its own teacher.
    "tt_opd": ("leduc", {"objective": "self_distil"}),
    "step_opsd": ("leduc", {"objective": "step_opsd"}),
    "serl": ("leduc", {"objective": "serl"}),
    # These are not self-play.
    "skill_sd (taught)": (
        "leduc",
        {"objective": "self_distil", "insights": advice_file, "prompt": with_rules},
    ),
    "marlhf (taught)": (
        "leduc",
        {
            "objective": "dpo",
            "offline": mixed_tournament,
            "warm_start": mixed_tournament,
            "weigh_pairs": True,
        },
    ),
    "distil (taught)": ("leduc", DISTIL),
    "tcod (taught)": ("leduc", DISTIL | {"taught_turns_start": 1, "taught_turns_end": 4}),
    "reopd (taught)": (
        "leduc",
        DISTIL | {"sampler": "stored_prefixes", "prefix_run": teachers_matches},
    ),
    "atod (taught)": ("leduc", DISTIL | {"objective": "atod"}),
}
