import io
import json
import os
import re
import socket
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

from typer.testing import CliRunner

import arena
import games
from agents import Reply
from agents.baselines.simple import choices
from arena.engine.referee import Limits, Referee
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.records import Fixture
from arena.reports.exports import write_jsonl
from games.registry import needs_text

ROOT = Path(__file__).parent.parent
STARTUP = ROOT / "tests/startup"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ALWAYS_BET = f"always_bet=py:{ROOT}/examples/poker_bots.py:AlwaysBet"
KING_ONLY = f"king_only=py:{ROOT}/examples/poker_bots.py:KingOnly"
TAKE_AWAY = f"py:{ROOT}/examples/take_away.py:env"
KUHN, KUHN_REPLY, TINY_HANABI = (
    f"{ROOT}/tests/recipes/{name}.toml" for name in ("kuhn", "kuhn_reply", "tiny_hanabi")
)
ARENA = str(Path(sys.executable).with_name("arena"))
SELFPLAY = str(Path(sys.executable).with_name("selfplay"))

NAMED_MOVE_GAMES = [game for game in games.names() if not needs_text(game)]

_CHAT_TEMPLATE = (
    "{% for m in messages %}<|start|> {{ m.role }} {{ m.content }} <|end|> {% endfor %}"
    "{% if add_generation_prompt %}<|start|> assistant {% endif %}"
)
_TOKENIZER_GAMES = [
    "kuhn_poker", "leduc_poker", "liars_dice", "tic_tac_toe", "connect_four", "chess", "pig",
    "rock_paper_scissors", "negotiation", "tiny_hanabi", "mini_hanabi", "simple_hanabi", "hanabi",
    "prisoners_dilemma", "stag_hunt", "bargaining", "avalon", "werewolf",
]  # fmt: skip


def play_at_random(decision):
    move = decision.rng.choice(choices(decision))
    return Reply(move) if decision.free_text else move


class Bot:
    """An agent from a function of one decision. It keeps what it was asked."""

    def __init__(self, choose=play_at_random):
        self.choose, self.batches = choose, []

    def act(self, decisions):
        self.batches.append(list(decisions))
        return [self.choose(decision) for decision in decisions]

    @property
    def decisions(self):
        return [decision for batch in self.batches for decision in batch]


def cli(*arguments, command="arena", typed=None):
    app = __import__(f"{command}.cli", fromlist=["app"]).app
    return CliRunner().invoke(app, list(map(str, arguments)), input=typed, catch_exceptions=False)


def search_path(first):
    """A value for PYTHONPATH."""
    return os.pathsep.join(filter(None, [str(first), os.environ.get("PYTHONPATH")]))


def flags(name, *values):
    return [part for value in values for part in (f"--{name}", value)]


def export(run):
    out = io.StringIO()
    with arena.open_run(run) as opened:
        write_jsonl(opened.matches(), out)
    return [json.loads(line) for line in out.getvalue().splitlines()]


def released_export(run):
    """The export without `prefix`, which that release left out of a match that is no branch."""
    return re.sub(r'(?m), "prefix": \[[^]]*\]\}$', "}", cli("export", run).stdout)


def self_play(game, agent=None, deals=1, limits=None):
    info = games.info(game)
    fixtures = schedule.fixtures(info.spec, [("a",) * info.players], range(deals), 0)
    return play_in_order(fixtures, {"a": agent or Bot()}, limits)


def first_decision(game, seed=0):
    return Referee(Fixture(game, 0, seed, ("a",) * games.info(game).players), Limits()).decision()


def save_tiny_model(folder, chat=True, architecture="llama", **overrides):
    """A real, randomly initialised transformer with a tokenizer learned from the games' text."""
    import tokenizers
    import torch
    import transformers

    from agents.prompts.messages import as_text, reply_messages

    # Any further game would change the tokens, and with them every seeded result.
    corpus = [as_text(reply_messages(first_decision(game))) for game in _TOKENIZER_GAMES]
    corpus += [turn.observation for m in self_play("kuhn_poker", deals=30) for turn in m.turns]
    learner = tokenizers.ByteLevelBPETokenizer()
    learner.train_from_iterator(
        corpus, 1000, special_tokens=["<|end|>", "<|start|>"], show_progress=False
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(learner.to_str()),
        eos_token="<|end|>",
        chat_template=_CHAT_TEMPLATE if chat else None,
    )
    sizes = {
        "vocab_size": len(tokenizer),
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "max_position_embeddings": 8192,
        "initializer_range": 0.08,
        "eos_token_id": 0,
        "bos_token_id": 1,
        "pad_token_id": None,
    }
    config = transformers.AutoConfig.for_model(architecture, **{**sizes, **overrides})
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, process, seconds=180):
    deadline = time.monotonic() + seconds
    while (asked := time.monotonic()) < deadline:
        if condition():
            return
        assert process.poll() is None, "the process ended early"
        time.sleep(min(0.01 + 4 * (time.monotonic() - asked), 0.2))  # It leaves the cores to it.
    process.kill()
    raise TimeoutError("the process never got there")


def wait_until_served(url, process):
    def answers():
        with suppress(OSError), urllib.request.urlopen(url, timeout=5):
            return True
        time.sleep(0.2)
        return False

    wait_until(answers, process)
