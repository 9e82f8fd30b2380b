"""Every method makes a tiny model better. With the advantage's sign flipped, no objective does."""

import pytest
import torch

import arena
import selfplay
from selfplay.credit import advantages as credit
from selfplay.credit.advantages import by_turn
from selfplay.credit.table import ESTIMATORS
from selfplay.learning.options import PolicyOptions
from selfplay.learning.policy import Policy
from selfplay.learning.rescoring import Rescorer
from selfplay.losses.segments import Segment
from tests.agents.test_local_models import DEVICES
from tests.support import KUHN_REPLY, TINY_HANABI, Bot, export, save_tiny_model, self_play

QUICK = {
    "steps": 10,
    "matches_per_step": 128,
    "checkpoint_every": 99,
    "evaluation_deals": 200,
    "learning_rate": 3e-3,
    "baselines": [],
}
METHODS = [
    *(
        {"estimator": name, "objective": "reinforce"}
        for name in ESTIMATORS
        if name not in ("magrpo", "aligned", "hiper", "self_challenging")
    ),
    {"objective": "ppo", "kl_weight": 0.01},
    {"objective": "mirror", "normalise_by_game": True, "keep_groups": 0.5},
    {"objective": "ppo", "adapter_per_role": True},
    {"objective": "ppo", "lora_rank": 0, "learning_rate": 1e-3, "kl_weight": 0.01},
]


def flip(monkeypatch, sign):
    def signed(*arguments):
        return [[[sign * value for value in turn] for turn in own] for own in by_turn(*arguments)]

    monkeypatch.setattr(credit, "by_turn", signed)


def curve(run, name):
    with arena.open_run(run) as opened:
        return list(opened.metrics()[name].values())


@pytest.mark.parametrize(
    ("method", "sign"),
    [*((method, 1) for method in METHODS), *((METHODS[at], -1) for at in (1, -4, -3))],
    ids=lambda own: "-".join(map(str, own.values())) if isinstance(own, dict) else None,
)
def test_in_choose_mode(tiny_model, tmp_path, monkeypatch, method, sign):
    flip(monkeypatch, sign)
    selfplay.train(
        TINY_HANABI, tmp_path, **{**QUICK, "model": tiny_model, "group_size": 4, **method}
    )
    before, after = curve(tmp_path, "evaluation return/itself")
    assert (after - before > 0.7) == (sign == 1)


@pytest.fixture(scope="module")
def writer(tiny_model, tmp_path_factory):
    """A tiny model that a warm start has taught to write random legal moves of a one-round game."""
    folder = tmp_path_factory.mktemp("writer")
    teachers = dict.fromkeys("ab", Bot(lambda decision: decision.rng.choice(decision.legal_moves)))
    arena.tournament("prisoners_dilemma,rounds=1", teachers, folder / "lessons", deals=50)
    lessons = {
        "warm_start": str(folder / "lessons"),
        "warm_start_agent": "a",
        "warm_start_updates": 60,
        "lora_rank": 0,
        "steps": 1,
        "decay": "none",
        "warmup_updates": 50,
    }
    final = selfplay.train(KUHN_REPLY, folder / "run", **{**REPLY, "model": tiny_model, **lessons})
    assert final["invalid rate"] < 0.25
    return str(folder / "run/final")


REPLY = {
    **QUICK,
    "games": "prisoners_dilemma,rounds=1",
    "matches_per_step": 32,
    "max_tokens": 16,
    "warm_start_agent": None,
    "evaluation_deals": 2,
}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "method",
    [
        {"estimator": "rae"},
        {"estimator": "hierarchical", "objective": "ppo", "ratio": "turn", "updates_per_step": 2},
    ],
    ids=["rae", "hierarchical"],
)
def test_in_reply_mode(writer, tmp_path, monkeypatch, method, sign):
    flip(monkeypatch, sign)
    selfplay.train(
        KUHN_REPLY,
        tmp_path,
        **{**REPLY, "model": writer, "stored_matches": 32, "steps": 12, **method},
    )
    assert (gain_in_defection(tmp_path) > 0.2) == (sign == 1)


def gain_in_defection(run):
    """From the first fifty valid training turns to the last fifty."""
    trained = [match for match in export(run) if match["seats"][0] == "policy"]
    moves = [turn["move"] for match in trained for turn in match["turns"] if turn["move"]]
    return (moves[-50:].count("defect") - moves[:50].count("defect")) / 50


@pytest.mark.parametrize(
    ("paper", "sign"),
    [
        *((name, 1) for name in ("spiral", "mars", "drmas", "starpo", "magrpo", "omar")),
        ("mars", -1),
    ],
)
def test_the_papers_recipes_learn(writer, tmp_path, monkeypatch, paper, sign):
    """With their own estimators, objectives and shaping, at a size and rate for a tiny model."""
    flip(monkeypatch, sign)
    small = {"model": writer, "device": "cpu", "held_out": [], "stored_matches": 32, "steps": 12}
    rate = 3e-3 if paper == "magrpo" else 5e-4
    selfplay.train(paper, tmp_path, **{**REPLY, **small, "learning_rate": rate})
    assert (gain_in_defection(tmp_path) > 0.15) == (sign == 1)


def gradients(model, **settings):
    options = {"mode": "reply", "max_tokens": 6, "temperature": 0.7, "lora_rank": 0}
    policy = Policy(PolicyOptions(model=model, **options, **settings))
    replies = [match.turns[0].reply for match in self_play("kuhn_poker", policy, deals=5)]
    batch = [Segment(None, reply.prompt, reply.tokens) for reply in replies]
    network, plain = policy.model.network, 0

    def flat_gradient():
        found = torch.cat([weight.grad.flatten() for weight in policy.weights])
        network.zero_grad()
        return found

    for scored in Rescorer(policy).score(batch):
        scored.log_p.sum().backward()
    ours = flat_gradient()
    for reply in replies:
        ids = torch.tensor(
            [policy.model.prompt_tokens(reply.prompt, 0) + reply.tokens], device=network.device
        )
        logits = network(ids).logits[0, -len(reply.tokens) - 1 : -1] / 0.7
        plain += logits.log_softmax(1)[range(len(reply.tokens)), reply.tokens].sum()
    plain.backward()
    return ours, flat_gradient()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "settings", [{}, {"batch_tokens": 1}, {"gradient_checkpointing": True}], ids=str
)
def test_the_loss_is_on_exactly_the_sampled_tokens(tiny_model, settings, device):
    ours, plain = gradients(tiny_model, device=device, **settings)
    assert (ours - plain).norm() < 1e-4 * plain.norm()


def test_also_where_prompts_cannot_be_packed(tmp_path):
    capped = save_tiny_model(tmp_path, architecture="gemma2", final_logit_softcapping=1.0)
    ours, plain = gradients(str(capped), device="cpu")
    assert (ours - plain).norm() < 1e-4 * plain.norm()


def test_gradient_checkpointing_recomputes_layers(tiny_model):
    policy, calls = Policy(PolicyOptions(model=tiny_model, gradient_checkpointing=True)), []
    policy.model.network.model.layers[0].mlp.register_forward_pre_hook(
        lambda *_: calls.append(torch.is_grad_enabled())
    )
    segment = Segment(None, "Say.", ("yes", "no"))
    for scored in Rescorer(policy).score([segment]):
        scored.log_p[0].backward()
    assert sum(calls) == 2


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("lora_rank", [0, 16])
def test_in_bfloat16(tiny_model, tmp_path, device, lora_rank):
    settings = {
        "device": device,
        "dtype": "bfloat16",
        "lora_rank": lora_rank,
        "learning_rate": 1e-3,
    }
    selfplay.train(TINY_HANABI, tmp_path, **{**QUICK, "model": tiny_model, **settings})
    before, after = curve(tmp_path, "evaluation return/itself")
    assert after > before + 0.7
