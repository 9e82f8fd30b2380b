"""Training with `rollout_url`, through a stand-in for vLLM with a real model behind its routes."""

import math
from itertools import count

import pytest

import arena
import selfplay
from games import InputError, Stopped
from selfplay.distributed.vllm_publishing import Publisher
from selfplay.losses.segments import Experience
from selfplay.recipe.files import load_recipe
from tests.support import KUHN_REPLY, cli, free_port, save_tiny_model
from tests.vllm_stand_in import Failure, VllmStandIn

GAP = "largest log-probability gap"
ROUNDING = 1e-3
WHOLE = {"lora_rank": 0, "learning_rate": 3e-3}
BOTH_KINDS = pytest.mark.parametrize("kind", [{}, WHOLE], ids=["adapter", "whole weights"])


@pytest.fixture(autouse=True)
def short_rests(monkeypatch, short_pauses):
    monkeypatch.setattr("selfplay.distributed.vllm_servers._REST_SECONDS", 0.02)
    monkeypatch.delenv("VLLM_API_KEY", raising=False)


@pytest.fixture
def vllm(tiny_model):
    with VllmStandIn(tiny_model) as running:
        yield running


@pytest.fixture
def train(tiny_model, tmp_path, vllm):
    """The rate is high, so that replies from any other step's weights show in the gap."""

    def run(**keys):
        usual = {
            "model": tiny_model, "rollout_url": vllm.url, "warm_start_agent": None, "steps": 3,
            "max_tokens": 2, "matches_per_step": 6, "stored_matches": 6, "evaluation_deals": 1,
            "learning_rate": 0.02, "decay": "none", "lora_rank": 4, "batch_size": 4,
        }  # fmt: skip
        selfplay.train(KUHN_REPLY, tmp_path / "run", **usual | keys)
        with arena.open_run(tmp_path / "run") as opened:
            return opened.metrics()

    return run


def at_reply(number, action):
    """A hook that calls `action` just before the server writes that reply."""
    counter = count(1)

    def before(path, body):
        if "seed" in body and next(counter) == number:
            action()

    return before


def assert_sound(metrics, steps=3):
    assert sorted(metrics[GAP]) == list(range(1, steps + 1))
    assert max(metrics[GAP].values()) < ROUNDING
    assert set(metrics["void rate"].values()) == {0}


def assert_tidy(vllm, tmp_path):
    assert (vllm.adapters, vllm.version, vllm.paused) == ({}, "default", False)
    assert not (tmp_path / "run/served.tmp").exists()


def stop_at(last):
    def progress(step, *_):
        if step == last:
            raise KeyboardInterrupt

    return progress


@BOTH_KINDS
def test_each_step_trains_on_what_its_own_weights_wrote(train, vllm, tmp_path, kind, caplog):
    before = {name: value.clone() for name, value in vllm.network.state_dict().items()}
    assert_sound(train(**kind))
    with arena.open_run(tmp_path / "run") as run:
        replies = [turn.reply for match in run.matches() for turn in match.turns]
    stored = {(r.tokens, r.log_probabilities) for r in replies if r.tokens}
    assert len(stored) > 18  # The server's own top_k of 2 would allow few.
    assert stored <= {(tokens, scores) for _, tokens, scores in vllm.replies}
    assert len({name for name, _ in vllm.loaded}) == len(vllm.loaded)
    assert vllm.most_adapters <= 1
    assert_tidy(vllm, tmp_path)
    assert all(value.equal(before[name]) for name, value in vllm.network.state_dict().items())
    assert "server" not in caplog.text


@BOTH_KINDS
def test_a_restart_in_mid_step_changes_nothing(train, vllm, tmp_path, kind, caplog):
    undisturbed = train(**kind)
    (tmp_path / "run").rename(tmp_path / "undisturbed")
    vllm.before = at_reply(15, vllm.restart)
    metrics = train(**kind)
    assert "as it does in a restart" in caplog.text
    assert_sound(metrics)
    assert metrics["loss"] == undisturbed["loss"]
    assert_tidy(vllm, tmp_path)


@BOTH_KINDS
def test_a_server_that_restarts_with_another_model_stops_the_run(train, vllm, tmp_path, kind):
    other = str(save_tiny_model(tmp_path / "other", initializer_range=0.2))

    def restart_with_other():
        vllm.model = other
        vllm.restart()

    vllm.before = at_reply(15, restart_with_other)
    with pytest.raises(InputError, match=f"It serves '{other}'"):
        train(**kind)
    assert_tidy(vllm, tmp_path)


def test_servers_share_the_replies_and_one_may_die(train, vllm, tiny_model, caplog):
    def die_later(path, body):
        if len(second.replies) >= 4:
            raise Failure

    with VllmStandIn(tiny_model, before=die_later) as second:
        assert_sound(train(rollout_url=[vllm.url, f"{second.url}/v1"]))
    assert len(second.replies) == 4
    assert f"{second.url} does not answer" in caplog.text


@BOTH_KINDS
def test_a_killed_run_continues_and_clears_what_it_left(train, vllm, tmp_path, kind, monkeypatch):
    keys = {"checkpoint_every": 1, **kind}
    with monkeypatch.context() as killed:
        killed.setattr(Publisher, "close", lambda self: [])
        killed.setattr(Publisher, "_release", lambda self, name: None)
        with pytest.raises(KeyboardInterrupt):
            train(progress=stop_at(1), **keys)
    assert vllm.adapters or vllm.version != "default"
    assert_sound(train(**keys))
    assert_tidy(vllm, tmp_path)


def test_a_long_outage_stops_the_run_which_continues_elsewhere(
    train, vllm, tiny_model, monkeypatch
):
    def fail_later(path, body):
        if len(vllm.replies) >= 15:
            raise Failure(503, "EngineCore encountered an issue")

    monkeypatch.setattr("selfplay.distributed.vllm_publishing._LONGEST_OUTAGE_SECONDS", 0.1)
    vllm.before = fail_later
    with pytest.raises(Stopped, match=r"EngineCore.*run the same command again"):
        train()
    with VllmStandIn(tiny_model) as other:
        assert_sound(train(rollout_url=other.url))


@BOTH_KINDS
def test_play_overlaps_learning_without_workers(train, vllm, tmp_path, kind):
    metrics = train(max_staleness=2, steps=6, checkpoint_every=3, **kind)
    assert metrics["staleness"] == {2: 1, 3: 2, 5: 1, 6: 2}
    assert sorted(metrics[GAP]) == [1, 4]
    assert max(metrics[GAP].values()) < ROUNDING
    assert_tidy(vllm, tmp_path)


def test_a_run_with_overlap_continues_like_an_unbroken_one(train, tmp_path):
    keys = {"max_staleness": 2, "steps": 6, "checkpoint_every": 3, "learning_rate": 1e-3}
    unbroken = train(**keys)
    (tmp_path / "run").rename(tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        train(progress=stop_at(4), **keys)
    continued = train(**keys)
    for name in ("staleness", "entropy", "gradient norm"):
        assert continued[name] == pytest.approx(unbroken[name], rel=1e-3)


def test_roles_and_past_checkpoints_play_through_the_server(train, vllm, tmp_path):
    # A tiny model forfeits at once, so only a reward for the format moves the second role.
    keys = {"warm_start_agent": "random", "warm_start_updates": 2, "warm_start_turns": 8}
    assert_sound(train(adapter_per_role=True, opponents="pool", checkpoint_every=1, **keys))
    past = {name for name, path in vllm.loaded if "/checkpoints/step-" in path}
    assert past & {name for name, _, _ in vllm.replies}
    assert {path.rpartition("/")[2] for _, path in vllm.loaded} <= {"role-0", "role-1"}
    assert_tidy(vllm, tmp_path)


def test_past_checkpoints_of_whole_weights_play_here(train):
    assert_sound(train(opponents="pool", checkpoint_every=1, **WHOLE))


def test_a_gap_is_logged_warned_of_and_corrected_up_to_the_cap(train, vllm, caplog, monkeypatch):
    weights, reweigh = [], Experience.reweigh

    def noted(experience, *given):
        reweigh(experience, *given)
        weights.extend(each for segment in experience.segments for each in segment.importance)

    monkeypatch.setattr(Experience, "reweigh", noted)
    vllm.reply_error = 0.3
    metrics = train(steps=1)
    assert metrics["log-probability gap"][1] == pytest.approx(0.3, abs=ROUNDING)
    assert "the server's log-probabilities are more than" in caplog.text
    assert [min(weights), max(weights)] == pytest.approx([math.exp(0.3)] * 2, abs=ROUNDING)
    vllm.reply_error = 1.0
    train(steps=2)
    assert max(weights) == pytest.approx(2)


def test_a_temperature_needs_processed_log_probabilities(train, vllm):
    with pytest.raises(InputError, match="--logprobs-mode processed_logprobs"):
        train(temperature=0.7)
    vllm.processed_logprobs = True
    assert_sound(train(temperature=0.7, steps=1), steps=1)


def test_a_server_that_ignores_adapters_is_caught(train, vllm):
    vllm.applies_adapters = False
    with pytest.raises(InputError, match="does not apply all of an adapter"):
        train()
    assert not vllm.replies


@pytest.mark.parametrize(
    ("flags", "keys", "message"),
    [
        ({"loads_adapters": False}, {}, "VLLM_ALLOW_RUNTIME_LORA_UPDATING=True"),
        ({"max_lora_rank": 2}, {}, "higher --max-lora-rank: LoRA rank 4"),
        ({"sees_folders": False}, {}, "cannot read the adapter in .*served.tmp"),
        ({"sees_folders": False}, WHOLE, "cannot load the weights in .*served.tmp"),
        ({"dev_mode": False}, WHOLE, "VLLM_SERVER_DEV_MODE=1"),
        ({"version": "theirs"}, WHOLE, "'theirs' of another run"),
        ({"key": "a-secret"}, {}, "Give its key in VLLM_API_KEY"),
    ],
)
def test_an_unfit_server_is_refused_before_any_match(train, vllm, tmp_path, flags, keys, message):
    vars(vllm).update(flags)
    with pytest.raises(InputError, match=message):
        train(**keys)
    assert (vllm.replies, vllm.adapters, vllm.paused) == ([], {}, False)
    assert vllm.version == flags.get("version", "default")
    assert not (tmp_path / "run/checkpoints").exists()


@BOTH_KINDS
@pytest.mark.parametrize("change", [{"initializer_range": 0.2}, {"hidden_size": 32}])
def test_a_wrong_model_is_refused_before_any_match(train, tiny_model, tmp_path, change, kind):
    other = str(save_tiny_model(tmp_path / "other", **change))
    message = f"It serves '{other}', and the run trains '{tiny_model}'"
    with VllmStandIn(other) as wrong, pytest.raises(InputError, match=message):
        train(rollout_url=wrong.url, **kind)
    assert wrong.replies == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [({"most_new_tokens": 1}, "--generation-config vllm"), ({"max_model_len": 120}, "length is")],
)
def test_a_servers_own_limits_never_shorten_or_void_a_reply(train, vllm, flags, message):
    vars(vllm).update(flags)
    with pytest.raises(InputError, match=message):
        train()


def test_the_key_reaches_the_server_and_nothing_else(train, vllm, tmp_path, monkeypatch):
    vllm.key = "the-right-secret"
    monkeypatch.setenv("VLLM_API_KEY", "a-wrong-secret")
    with pytest.raises(InputError, match=r"Bearer \[key\]"):
        train()
    monkeypatch.setenv("VLLM_API_KEY", vllm.key)
    train(steps=1)
    assert not any(b"secret" in f.read_bytes() for f in tmp_path.glob("run/*") if f.is_file())


def test_an_absent_server_is_named(train):
    with pytest.raises(InputError, match=r"does not answer.*finished starting"):
        train(rollout_url=f"http://127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["rollout_url=http://127.0.0.1:1"], "--set mode=reply"),
        (["rollout_url=http://127.0.0.1:1", "mode=reply"], "--set adapter=lora"),
        (["rollout_url=127.0.0.1:1"], "addresses such as"),
        (["rollout_url=http://127.0.0.1:port"], "addresses such as"),
        (["rollout_url=http://me:secret@127.0.0.1:1"], "VLLM_API_KEY"),
        (["rollout_url=http://127.0.0.1:1?key=secret"], "VLLM_API_KEY"),
    ],
)
def test_settings_that_cannot_work_say_what_to_set(assignments, message, tmp_path):
    settings = [part for assignment in assignments for part in ("--set", assignment)]
    arguments = "train", "rae_table", "--game", "kuhn_poker", "--out", tmp_path / "run", *settings
    result = cli(*arguments, command="selfplay")
    assert result.exit_code == 2
    assert message in " ".join(result.output.split())
    assert "secret" not in result.output
    assert not (tmp_path / "run").exists()


def test_the_addresses_are_no_part_of_a_runs_identity():
    urls = "http://127.0.0.1:1/v1/, http://127.0.0.1:2,http://127.0.0.1:1"
    served = load_recipe(KUHN_REPLY, {"rollout_url": urls})
    assert served.rollout_url == ("http://127.0.0.1:1", "http://127.0.0.1:2")
    assert served.identity() == load_recipe(KUHN_REPLY, {}).identity()
