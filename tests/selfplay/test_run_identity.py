"""All that decides a model's play, or what a run learns, belongs to its identity."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from safetensors.torch import load_file, save_file

import arena
import selfplay
from arena.reports.run_groups import group_runs
from games import InputError
from tests.support import KUHN

JOB = {
    "steps": 1, "matches_per_step": 8, "evaluation_deals": 1, "baselines": [],
    "updates_per_step": 1,
}  # fmt: skip


@pytest.fixture
def base(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "base")


def replace_weights(model):
    file = model / "model.safetensors"
    save_file({name: 2 * w for name, w in load_file(file).items()}, file, {"format": "pt"})


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    "change",
    [
        lambda own, _: edit(own / "adapter_config.json", '"lora_alpha": 32', '"lora_alpha": 1'),
        lambda own, _: edit(own / "chat_template.jinja", "assistant", "robot"),
        lambda _, base: edit(base / "config.json", '"silu"', '"relu"'),
        lambda _, base: replace_weights(base),
    ],
    ids=["alpha", "template", "base config", "base weights"],
)
def test_a_changed_adapter_is_another_agent(base, tmp_path, change):
    selfplay.train(KUHN, tmp_path / "run", model=str(base), **JOB)

    def play(folder, deals):
        arena.tournament("kuhn_poker", [f"a=hf:{folder}", "random"], tmp_path / "t", deals=deals)

    play(tmp_path / "run", 1)
    moved = shutil.copytree(tmp_path / "run/final", tmp_path / "moved")
    play(moved, 2)
    change(moved, base)
    with pytest.raises(InputError, match=r"a has changed .*fingerprint"):
        play(moved, 3)


def test_an_agent_that_a_release_stored_without_a_fingerprint_plays_on(tiny_model, tmp_path):
    players = [f"a=hf:{tiny_model}", "random"]
    arena.tournament("kuhn_poker", players, tmp_path / "old", deals=1)
    with closing(sqlite3.connect(tmp_path / "old/run.db")) as database, database:
        database.execute("UPDATE agents SET identity = json_remove(identity, '$.fingerprint')")
    arena.tournament("kuhn_poker", players, tmp_path / "new", deals=1, seed=1)
    rows = arena.leaderboard(tmp_path / "old", tmp_path / "new")["games"]["kuhn_poker"]
    assert {row["agent"] for row in rows} == {"a", "random"}
    assert arena.tournament("kuhn_poker", players, tmp_path / "old", deals=2).complete


def test_training_does_not_go_on_with_a_replaced_base(base, tmp_path):
    selfplay.train(KUHN, tmp_path / "run", model=str(base), **JOB)
    replace_weights(base)
    with pytest.raises(InputError, match="the model has changed"):
        selfplay.train(KUHN, tmp_path / "run", model=str(base), **JOB | {"steps": 2})


def test_a_parts_code_belongs_to_its_run(tiny_model, tmp_path):
    (file := tmp_path / "idea.py").write_text("def f(batch, *_): return [+t.payoff for t in batch]")

    def train(seed):
        keys = {"model": tiny_model, "estimator": f"py:{file}:f", "seed": seed}
        selfplay.train(KUHN, tmp_path / str(seed), **keys, **JOB)
        return json.loads((tmp_path / f"{seed}/settings.json").read_text())

    settings = {"0": train(0), "1": train(1)}
    edit(file, "+", "-")
    with pytest.raises(InputError, match=r"the code in .*idea\.py has changed"):
        train(0)
    groups = group_runs(settings | {"2": train(2)})
    assert [group.seeds for group in groups] == [(0, 1), (2,)]
