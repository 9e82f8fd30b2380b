"""Runs that differ only in seed, and labels for long names."""

from hypothesis import given
from hypothesis import strategies as st

from arena.reports.names import short_names
from arena.reports.run_groups import INCIDENTAL_SETTINGS, Parent, Spread, group_runs, parents
from selfplay.learning.options import PRESETS
from selfplay.recipe.files import load_recipe
from tests.support import KUHN


def test_short_names_keep_what_differs():
    stem = "openai:meta-llama/Meta-Llama-3.1-{}-Instruct-Turbo-with-a-long-tail-{}"
    parts = [("8B", "fp8"), ("70B", "fp8"), ("70B", "int4"), ("405B", "fp8")]
    labels = short_names([*(stem.format(*own) for own in parts), "random"])
    assert labels["random"] == "random"
    for size, precision in parts:
        assert size in labels[stem.format(size, precision)]
    assert "int4" in labels[stem.format("70B", "int4")]
    assert "fp8" in labels[stem.format("70B", "fp8")]


@given(st.lists(st.text("ab1.-/ …\n", max_size=60), max_size=12), st.integers(20, 40))
def test_short_names_fit_and_stay_distinct(endings, width):
    names = {*endings, *("shared-" * 8 + ending for ending in endings)}
    labels = short_names(sorted(names), width)
    assert len(set(labels.values())) == len(names)
    assert all(len(label) <= width for label in labels.values())
    assert all(labels[name] == name for name in names if len(name) <= width)


def test_seeds_become_a_mean_and_a_range():
    runs = {f"runs/kuhn/seed-{seed}": {"seed": seed, "workers": seed + 1} for seed in range(3)}
    (group,) = group_runs(runs)
    assert (group.name, group.seeds) == ("runs/kuhn", (0, 1, 2))
    curves = [{0: 1.0, 1: 5.0}, {0: 2.0, 1: None}, {0: 6.0}]
    metrics = {run: {"loss": curve} for run, curve in zip(runs, curves, strict=True)}
    assert group.curves(metrics) == {"loss": {0: Spread(3, 1, 6, 3), 1: Spread(5, 5, 5, 1)}}


def test_groups_are_named_by_the_settings_that_differ():
    def names(**runs):
        return [group.name for group in group_runs(runs)]

    base = {"seed": 0, "lr": 0.1, "games": {"kuhn_poker": 1.0}, "start": {"model": "a", "n": 1}}
    assert names(a=base, b=base | {"seed": 1}, c=base | {"lr": 0.2}) == ["lr=0.1", "lr=0.2"]
    assert names(a=base, b=base | {"games": {"pig": 1.0}}) == ["games=kuhn_poker", "games=pig"]
    assert names(a=base, b=base | {"start": {"model": "b", "n": 1}})[1] == "start.model=b"
    assert names(a=base, copy=base) == ["a", "copy"]
    assert names(a=base, b=base | dict.fromkeys("wxyz", 1) | {"seed": 1}) == ["a", "b"]
    assert names() == []


def test_settings_that_only_fit_a_machine_make_no_other_group():
    recipe = load_recipe(KUHN, {})
    assert recipe.model_dump().keys() - recipe.identity().keys() <= INCIDENTAL_SETTINGS


def test_a_parent_is_the_one_run_that_a_model_names(tmp_path):
    def parent(model):
        settings = {run: {"steps": 9} for run in (*PRESETS, "first", "a/seed-0", "b/seed-0")}
        settings["child"] = {"model": model}
        return parents(settings, {run: tmp_path / run for run in settings}).get("child")

    assert parent("first") == Parent("first", 9)
    assert parent("./small") == parent("small/final") == Parent("small", 9)
    assert parent("../a/seed-0/checkpoints/step-4") == Parent("a/seed-0", 4)
    assert not any(map(parent, (*PRESETS, "seed-0/final", "", "..")))
