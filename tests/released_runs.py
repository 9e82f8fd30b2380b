"""The jobs behind the stopped runs in tests/stored, and the script that records them.

`python -m tests.released_runs FOLDER`, in a checkout of a release, stops each job part of the way
and keeps that run. It then lets the release finish a copy, and keeps what came of it beside the
run. Only the public interface is used, so the same jobs run on every release.
"""

import hashlib
import json
import shutil
import sys
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import agents
import arena
import games
import selfplay
from arena.measures.situation_play import decision_in
from games.solvers import situations
from tests import coachable_model
from tests.mock_server import MockServer, legal_move
from tests.support import KUHN, cli

MODEL = "model"
"""Relative to the folder of the runs, which has to be the working directory."""

_RECIPE = {
    "model": MODEL, "device": "cpu", "steps": 6, "checkpoint_every": 2, "matches_per_step": 32,
    "lora_rank": 2, "lora_alpha": 4, "learning_rate": 0.01, "evaluation_deals": 2,
    "baselines": ["random"], "stored_matches": 2,
}  # fmt: skip
_RAE = {
    "model": MODEL, "device": "cpu", "steps": 6, "checkpoint_every": 2, "matches_per_step": 32,
    "lora_rank": 2, "lora_alpha": 4, "evaluation_deals": 2, "games": "kuhn_poker",
}  # fmt: skip
TRAININGS = {
    "stopped-rae": {**_RAE, "whitening": 1e-4, "learning_rate": 0.01},
    "stopped-rae-reason": {**_RAE, "mode": "reason", "max_tokens": 2, "learning_rate": 0.01},
    "stopped-file": {**_RAE, "learning_rate": 0.01},
    "stopped-mirror": {**_RECIPE, "objective": "mirror", "publish": "average"},
    "stopped-ppo": {
        **_RECIPE, "objective": "ppo", "estimator": "turn_gae", "gae_lambda": 0.9,
        "kl_weight": 0.1, "publish": "last",
    },
}  # fmt: skip
LAST_CHECKPOINT = "checkpoints/step-2"

LEAKY_GAMES = [f"openspiel:{name}" for name in ("dark_chess", "dark_hex", "kriegspiel", "rbc")]


def train(name, out, progress=None):
    recipe = "rae" if "rae" in name else KUHN
    if name == "stopped-file":  # A user's recipe that leaves nearly every key out.
        recipe = Path("mine.toml")
        recipe.write_text("stored_matches = 2")
    return selfplay.train(recipe, out, progress=progress, **TRAININGS[name])


def tournament(server, out, **budget):
    server.respond = legal_move
    players = [server.spec(), "random", "twin=random"]
    return arena.tournament("leduc_poker", players, out, deals=3, seed=7, **budget)


def evolution(server, out, **budget):
    server.respond = coachable_model.respond
    return selfplay.evolve(
        "kuhn_poker", server.spec(), out, opponent="random", generations=2, population=2,
        survivors=1, deals=2, final_deals=1, reflections=1, seed=7, **budget,
    )  # fmt: skip


SERVED_JOBS = {"stopped-tournament": tournament, "stopped-evolution": evolution}


def chat(server, out, deals=2, **budget):
    """Its prompts grow long, and a budget stops it in the middle of a match."""
    server.respond = legal_move
    players = [server.spec("history=chat,concurrency=1"), "random"]
    return arena.tournament("rock_paper_scissors,throws=16", players, out, deals=deals, **budget)


def turns_digest(run):
    """Stands in for every turn's prompt and reply, which are too large to keep."""
    with arena.open_run(run) as opened:
        turns = [turn for match in opened.matches() for turn in match.turns]
    played = [(t.observation, t.prompt, t.reply.messages, t.reply.text, t.move) for t in turns]
    return hashlib.sha256(json.dumps(played).encode()).hexdigest()


def policy_of(checkpoint):
    """The probability of each move in each situation of Kuhn poker."""
    agent = agents.make(f"hf:{checkpoint},device=cpu")
    dealt = list(map(_in_its_first_deal, situations("kuhn_poker")))
    with patch("arena.measures.exploitability.situations", lambda _: dealt):
        return arena.exploitability("kuhn_poker", agent, samples=4).policy


def _in_its_first_deal(situation):
    """A deal's seed decides the thoughts that are sampled, and the records are of these deals."""
    dealt = (situation._replace(seed=seed) for seed in range(99))
    return next(own for own in dealt if decision_in("kuhn_poker", own).text == situation.text)


def contents(folder):
    """What a run holds besides its matches, as JSON data."""
    with arena.open_run(folder) as run:
        names = ("advantages", "generation", "strategy/kuhn_poker")
        artefacts = {name: run.artefacts(name) for name in names}
        found = {"settings": run.settings(), "metrics": run.metrics(), "artefacts": artefacts}
    return json.loads(json.dumps(found))


def _save_model():
    import tokenizers
    import torch
    import transformers

    corpus = [games.info("kuhn_poker").rules, *arena.exploitability("kuhn_poker", "nash").policy]
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(corpus, 340, special_tokens=["<|end|>"], show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()), eos_token="<|end|>"
    )
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=16, intermediate_size=32, num_hidden_layers=2,
        num_attention_heads=2, initializer_range=0.2, tie_word_embeddings=True,
        bos_token_id=None, eos_token_id=0,
    )  # fmt: skip
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(MODEL)
    tokenizer.save_pretrained(MODEL)


def _keep(name, **expected):
    """Write a run's export and contents beside it, and clear it of this machine's traces."""
    Path(f"{name}.jsonl").write_text(cli("export", name).stdout)
    Path(f"{name}.json").write_text(json.dumps({"contents": contents(name), **expected}) + "\n")
    shutil.rmtree(Path(name, "tensorboard"), ignore_errors=True)
    for lock in Path(name).glob("*.lock"):
        lock.unlink()
    for config in Path(name).rglob("adapter_config.json"):
        config.write_text(config.read_text().replace(str(Path(MODEL).resolve()), MODEL))


def _record_training(name, scratch):
    def stop_after_a_checkpoint(step, *_):
        if step == 3:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        train(name, name, stop_after_a_checkpoint)
    finished = shutil.copytree(name, scratch / name)
    train(name, finished)
    policy = policy_of(f"{name}/{LAST_CHECKPOINT}")
    _keep(name, policy=policy, finished_policy=policy_of(finished))


def _record_served_job(name, scratch):
    job = SERVED_JOBS[name]
    with MockServer() as server:
        job(server, scratch / f"unbroken-{name}")
        half_of_the_tokens = len(server.requests) * 110 // 2
        with suppress(games.Stopped):
            job(server, name, max_tokens=half_of_the_tokens)
        server.requests.clear()
        finished = shutil.copytree(name, scratch / name)
        job(server, finished)
    Path(f"{name}.finished.jsonl").write_text(cli("export", finished).stdout)
    _keep(name, port=server.server_port, requests_to_finish=len(server.requests))


def record_chat(name, scratch):
    with MockServer() as server:
        chat(server, name, deals=1)
        chat(server, name, max_tokens=110 * 44)
        server.requests.clear()
        finished = shutil.copytree(name, scratch / name)
        chat(server, finished)
    expected = {"stopped": turns_digest(name), "finished": turns_digest(finished)}
    expected["requests_to_finish"] = len(server.requests)
    Path(f"{name}.json").write_text(json.dumps(expected) + "\n")
    Path(name, "writer.lock").unlink(missing_ok=True)


def record(folder):
    with chdir(folder), TemporaryDirectory() as scratch:
        _save_model()
        for name in TRAININGS:
            _record_training(name, Path(scratch))
        for name in SERVED_JOBS:
            _record_served_job(name, Path(scratch))
        record_chat("stopped-chat", Path(scratch))
        arena.tournament(LEAKY_GAMES, ["random", "twin=random"], "openspiel", deals=1, max_turns=8)
        _keep("openspiel")


if __name__ == "__main__":
    record(sys.argv[1])
