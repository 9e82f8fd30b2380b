"""The default recipe trains an ordinary model, under varied wordings."""

import json
import re
from contextlib import chdir
from dataclasses import replace

import peft
import pytest
import torch
import transformers

import agents
import arena
import selfplay
from agents.local.packing import Choice
from agents.prompts.wordings import unseen_wordings
from games import InputError, Stopped
from selfplay.learning.optimiser import orthogonalised
from selfplay.learning.options import PolicyOptions
from selfplay.learning.policy import Policy
from selfplay.learning.references import Rehearsal
from selfplay.recipe.files import load_recipe
from selfplay.recipe.keys import Recipe
from selfplay.upgrade import upgraded
from tests.selfplay.test_credit_training import stop_at
from tests.selfplay.test_learning import curve
from tests.support import cli, export, first_decision, save_tiny_model

SHORT = {
    "games": "kuhn_poker", "steps": 4, "checkpoint_every": 2, "matches_per_step": 48,
    "evaluation_deals": 2, "unseen_wordings": 2, "device": "cpu",
}  # fmt: skip
WEIGHTS = "final/adapter_model.safetensors"


@pytest.fixture(scope="module")
def run(tiny_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("rae")
    longer = {"steps": 60, "checkpoint_every": 30, "matches_per_step": 128, "learning_rate": 6e-3}
    selfplay.train("rae", out, model=tiny_model, **SHORT | longer)
    return out


def test_it_learns_under_wordings_that_it_never_saw(run):
    before, *_, after = curve(run, "exploitability")
    assert after < 0.8 * before
    legal = curve(run, "legal probability")
    assert legal[-1] > 100 * legal[0]
    found = json.loads(
        cli("exploitability", "kuhn_poker", f"hf:{run}", "--wordings", 2, "--json").stdout
    )
    assert found["exploitability"] == pytest.approx(after, abs=1e-4)
    assert found["worst"] == pytest.approx(curve(run, "worst exploitability")[-1], abs=1e-4)
    own = arena.exploitability("kuhn_poker", f"hf:{run}").exploitability
    assert own == pytest.approx(curve(run, "own prompt exploitability")[-1], abs=1e-4)
    assert own != pytest.approx(after, abs=1e-4)


def test_training_and_evaluation_share_no_wording(run):
    def first_prompts(name):
        matches = [match for match in export(run) if match["seats"][0] == name]
        return {re.sub("Jack|Queen|King", "", m["turns"][0]["prompt"]) for m in matches}

    assert len(first_prompts("policy")) > 50
    assert len(first_prompts("step-60")) == 2
    assert not first_prompts("policy") & first_prompts("step-60")


def test_the_usual_loaders_give_the_trained_model(run, tiny_model, tmp_path):
    (reply,) = agents.make(f"hf:{run},device=cpu").act([first_decision("kuhn_poker")])
    selfplay.export(run, tmp_path / "merged")

    def policy(loader, folder):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        prompt = tokenizer(reply.prompt, add_special_tokens=False, return_tensors="pt")
        logits = loader.from_pretrained(folder)(input_ids=prompt.input_ids).logits[0, -1]
        firsts = [tokenizer(move).input_ids[0] for move in reply.probabilities]
        return logits[firsts].softmax(0).tolist()

    played = pytest.approx(list(reply.probabilities.values()), abs=1e-4)
    assert policy(transformers.AutoModelForCausalLM, run / "final") == played
    assert policy(peft.AutoPeftModelForCausalLM, run / "final") == played
    assert policy(transformers.AutoModelForCausalLM, tmp_path / "merged") == played
    assert policy(transformers.AutoModelForCausalLM, tiny_model) != played


def test_the_model_card_has_the_base_the_figures_and_a_snippet_that_runs(run, tiny_model, capsys):
    card = (run / "final/README.md").read_text()
    assert f"`{tiny_model}`" in card
    assert "kuhn_poker" in card
    assert f"| exploitability | {curve(run, 'exploitability')[-1]:.3f} |" in card
    with chdir(run / "final"):
        exec(re.search("```python\n(.*)```", card, re.DOTALL)[1].replace("=256", "=2"), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    "keys",
    [
        {"games": ["kuhn_poker", "tiny_hanabi"], "minibatch_prompts": 6},
        {"mode": "reply", "max_tokens": 3, "warm_start_updates": 2, "matches_per_step": 12},
        {"mode": "reason", "max_tokens": 2, "matches_per_step": 8},
        {"objective": "dpo", "adapter_per_role": True},
        {"objective": "mirror", "history": "chat"},
        {"lora_rank": 0},
    ],
    ids=str,
)
def test_a_stopped_run_ends_with_the_same_weights(tiny_model, tmp_path, keys):
    job = SHORT | {"model": tiny_model, "unseen_wordings": 1, "baselines": []} | keys
    with pytest.raises(KeyboardInterrupt):
        selfplay.train("rae", tmp_path / "stopped", progress=stop_at(3), **job)
    for name in ("stopped", "whole"):
        selfplay.train("rae", tmp_path / name, **job)

    def weights(folder):
        return [file.read_bytes() for file in sorted((tmp_path / folder).rglob("*.safetensors"))]

    assert weights("stopped/final") == weights("whole/final") != weights("whole/checkpoints/step-2")


def test_one_pass_serves_play_and_learning_and_changes_nothing(tiny_model, tmp_path, monkeypatch):
    from agents.local.prompt_cache import PromptCache

    passes, states = [], PromptCache.states
    monkeypatch.setattr(PromptCache, "states", lambda *a, **k: passes.append(1) or states(*a, **k))
    job = SHORT | {"model": tiny_model, "matches_per_step": 400, "checkpoint_every": 4}
    found = {}
    for name, holds in (("held", True), ("again", False)):
        counts = []
        selfplay.train(
            "rae", tmp_path / name, gradient_checkpointing=not holds, unseen_wordings=0,
            progress=lambda *_, counts=counts: counts.append(len(passes)),
            **{key: value for key, value in job.items() if key != "unseen_wordings"},
        )  # fmt: skip
        found[name] = counts[3] - counts[2], curve(tmp_path / name, "gradient norm")
    assert (found["held"][0], found["again"][0]) == (1, 2)
    assert found["held"][1] == pytest.approx(found["again"][1], rel=1e-2)


@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_a_whole_choice_gives_the_chance_of_writing_a_legal_move(tmp_path, architecture):
    folder = str(save_tiny_model(tmp_path, architecture=architecture))
    model = agents.make(f"hf:{folder},device=cpu").model
    bare = Choice((5, 6, 7), ((8, 9, 0), (8, 10, 11, 0), (12, 0)))
    whole, other = replace(bare, whole=True), Choice((5, 6, 3), bare.moves)
    scores = {
        choice: own
        for pack in model.scorer.score_choices([bare, whole, other])
        for choice, own in pack.items()
    }

    def chance(move):
        log_p = model.network(torch.tensor([bare.prompt + move])).logits[0, 2:-1].log_softmax(1)
        return log_p[range(len(move)), move].sum()

    expected = torch.stack(list(map(chance, bare.moves))).logsumexp(0)
    torch.testing.assert_close(scores[whole].log_legal, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(scores[whole].log_p, scores[bare].log_p, atol=1e-5, rtol=0)
    assert scores[bare].log_legal is None


def test_rehearsal_pulls_the_model_back_to_its_start(tiny_model):
    policy = Policy(PolicyOptions(model=tiny_model, device="cpu"))
    rehearsal = Rehearsal(policy)
    assert rehearsal.loss(0).item() == pytest.approx(0, abs=1e-6)
    with torch.no_grad():
        for weight in policy.weights:
            weight.add_(0.02 * torch.randn(weight.shape, generator=torch.manual_seed(0)))
    before = rehearsal.loss(0)
    before.backward()
    torch.optim.SGD(policy.weights, lr=0.01).step()
    assert 0 < rehearsal.loss(0) < before


def test_muons_step_is_as_long_in_weak_directions_as_in_strong_ones():
    left, right = (torch.linalg.qr(torch.randn(size, 3))[0] for size in (40, 3))
    step = orthogonalised(left * torch.tensor([50, 5, 1]) @ right.T)
    assert (left.T @ step @ right).flatten().tolist() == pytest.approx(
        torch.eye(3).flatten().tolist(), abs=0.33
    )


@pytest.mark.parametrize("mode", ["choose", "reply"])
def test_a_file_gets_the_keys_of_rae_that_it_leaves_out(tmp_path, mode):
    (file := tmp_path / "mine.toml").write_text(f'games = "kuhn_poker"\nmode = "{mode}"\nseed = 3')
    shipped = load_recipe("rae", {"games": "kuhn_poker", "mode": mode, "seed": 3})
    assert load_recipe(file, {}).identity() == shipped.identity()


def test_a_file_extends_another_or_none(tmp_path):
    (tmp_path / "base.toml").write_text('extends = false\ngames = "pig"\nsteps = 7\nseed = 1')
    (tmp_path / "mine.toml").write_text('extends = "base.toml"\nseed = 2')
    recipe = load_recipe(tmp_path / "mine.toml", {})
    assert (recipe.steps, recipe.seed, recipe.wordings) == (7, 2, 0)
    for text, cause in [('"mine.toml"', "extends itself"), ('"rea"', "'rae'"), ("1", "or false")]:
        (tmp_path / "base.toml").write_text(f"extends = {text}")
        with pytest.raises(InputError, match=cause):
            load_recipe(tmp_path / "mine.toml", {})


@pytest.mark.parametrize("prompt", ["default", "brief"])
def test_a_named_prompt_is_the_only_one(prompt):
    recipe = load_recipe("rae", {"games": "kuhn_poker", "prompt": prompt})
    assert (recipe.wordings, recipe.unseen_wordings) == (0, 0)


def test_a_prompt_that_is_trained_on_does_not_count_as_unseen(tiny_model, tmp_path):
    job = SHORT | {"model": tiny_model, "steps": 1, "prompt": "brief", "unseen_wordings": 1}
    final = selfplay.train("rae", tmp_path, **job)
    name = unseen_wordings(2)[1].name
    found = arena.exploitability("kuhn_poker", f"hf:{tmp_path},prompt={name}").exploitability
    assert final["exploitability"] == pytest.approx(found, abs=1e-4)


def test_a_game_with_more_prompts_gets_fewer_steps():
    small, large = (load_recipe("rae", {"games": g}) for g in ("kuhn_poker", "leduc_poker"))
    assert large.steps < small.steps / 3
    writing = load_recipe("rae", {"games": "leduc_poker", "mode": "reply"})
    assert [r.objective for r in (small, large, writing)] == ["reinforce", "mirror", "reinforce"]
    longer = load_recipe("rae", {"games": "leduc_poker", "steps": 500, "seed": 1})
    assert (longer.steps, longer.checkpoint_every) == (500, large.checkpoint_every)


def test_the_default_mode_is_not_mute_where_there_is_talk():
    def mode(game, **keys):
        return load_recipe("rae", {"games": game, "steps": 1, "checkpoint_every": 1} | keys).mode

    assert (mode("avalon"), mode("avalon,talk=false")) == ("reason", "choose")
    assert mode("avalon", mode="choose") == "choose"


def test_every_key_has_the_value_that_older_runs_were_trained_with():
    identity = load_recipe("rae", {"games": "kuhn_poker"}).identity()
    assert identity.keys() - upgraded({}).keys() == {"games"}
    assert upgraded({}).keys() <= Recipe.model_fields.keys()


def test_a_step_that_is_largely_void_stops_the_run(tmp_path):
    model = str(save_tiny_model(tmp_path / "model", max_position_embeddings=400))
    job = {"games": ["kuhn_poker", "chess"], "baselines": [], "matches_per_step": 8}
    with pytest.raises(Stopped, match=r"matches of chess are void.*exceed the model's 400"):
        selfplay.train("rae", tmp_path / "run", **SHORT | job, model=model, prompt="default")


def test_a_baseline_that_cannot_play_is_no_return_of_the_models(tiny_model, tmp_path):
    (file := tmp_path / "bot.py").write_text("class B:\n act = lambda _, ds: ['pass'] * len(ds)")
    with pytest.raises(InputError, match="cannot play kuhn_poker"):
        selfplay.train("rae", tmp_path / "run", **SHORT, model=tiny_model, baselines=f"py:{file}:B")
