"""A table of its prompts plays with those, and is refused wherever it would mislead."""

import shutil
from contextlib import chdir

import peft
import pytest
import transformers

import agents
import arena
import selfplay
from games import InputError
from tests.support import ROOT, cli

JOB = {"steps": 1, "matches_per_step": 16, "evaluation_deals": 1, "games": "kuhn_poker"}


@pytest.fixture(scope="module", params=["new", "released"])
def table(request, tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    if request.param == "new":
        selfplay.train("rae_table", folder, model=tiny_model, **JOB)
        yield folder / "final"
        return
    for name in ("model", "stopped-rae"):
        shutil.copytree(ROOT / "tests/stored/format-1" / name, folder / name)
    with chdir(folder):
        yield folder / "stopped-rae/checkpoints/step-2"


@pytest.mark.parametrize(
    "option", ["prompt=brief", "answer=boxed", "system=Be good.", "dtype=bfloat16", "mode=reply"]
)
def test_another_prompt_or_precision_is_refused(table, option):
    cause = f"With another {option.partition('=')[0]}"
    with pytest.raises(InputError, match=cause):
        agents.make(f"hf:{table},{option}")
    result = cli("play", "kuhn_poker", f"hf:{table},{option}", "random")
    assert (result.exit_code, cause in " ".join(result.stderr.split())) == (2, True)


def test_it_plays_as_it_was_trained_and_answers_nothing_else(table, tmp_path):
    assert arena.exploitability("kuhn_poker", f"hf:{table},temperature=0.5").interval is None
    (tmp_path / "sums.jsonl").write_text('{"question": "1 + 1?", "answer": "2"}')
    for misuse in (
        lambda: arena.exploitability("kuhn_poker", f"hf:{table}", wordings=2),
        lambda: selfplay.transfer(table, questions=[tmp_path / "sums.jsonl"]),
        lambda: selfplay.train("rae", tmp_path / "on", model=str(table), **JOB),
    ):
        with pytest.raises(InputError, match="is a table of its"):
            misuse()


def test_the_usual_loaders_do_not_take_a_new_one(tiny_model, tmp_path):
    selfplay.train("rae_table", tmp_path, model=tiny_model, **JOB)
    for loader in (transformers.AutoModelForCausalLM, peft.AutoPeftModelForCausalLM):
        with pytest.raises((ValueError, OSError)):
            loader.from_pretrained(tmp_path / "final", local_files_only=True)
    assert "no language model" in (tmp_path / "final/README.md").read_text()


def test_tables_of_different_games_are_not_merged(tiny_model, tmp_path):
    for game in ("kuhn_poker", "tiny_hanabi"):
        selfplay.train("rae_table", tmp_path / game, model=tiny_model, **JOB | {"games": game})
    with pytest.raises(InputError, match="named the same games"):
        selfplay.merge([tmp_path / "kuhn_poker", tmp_path / "tiny_hanabi"], tmp_path / "both")
