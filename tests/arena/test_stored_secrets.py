"""No key or password reaches a run, a tracker or a report, and runs that hold one go on."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import arena
import selfplay
from arena.store.redaction import HIDDEN, without_secrets
from games import InputError
from selfplay.evaluation import trackers
from selfplay.recipe.keys import Recipe
from tests.support import KUHN, ROOT, cli

SECRET = "hunter2hunter2"
BOT = f"""
class Bot:
    def __init__(self, **options):
        assert "secret-removed" not in str(options)
        self.options = options

    def act(self, decisions):
        if "fails" in self.options:
            raise OSError("cannot reach https://me:{SECRET}@host/v1")
        return [decision.legal_moves[0] for decision in decisions]
"""
PAIR = ["random", "twin=random"]
SHORT = {"steps": 1, "matches_per_step": 4, "evaluation_deals": 1, "device": "cpu"}


@pytest.fixture(autouse=True)
def beside_a_bot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bot.py").write_text(BOT)


def leaks(folder):
    files = [file for file in Path(folder).rglob("*") if file.is_file()]
    assert files
    return [file.name for file in files if SECRET.encode() in file.read_bytes()]


def change(run, statement, *parameters):
    with closing(sqlite3.connect(f"{run}/run.db")) as database, database:
        assert database.execute(statement, parameters).rowcount == 1


@pytest.mark.parametrize(
    "value",
    [
        "py:bot.py:Bot,api_key=S",
        "me=py:bot.py:Bot,depth=2,passwd=a,b S,width=3",
        'py:bot.py:Bot,password="x,y=S"',
        "py:bot.py:Bot,token=S",
        "py:bot.py:Bot,accessToken=S",
        "py:bot.py:Bot,url=postgres://me:p@S@host/db",
        "py:bot.py:Bot,context=https://S@host",
        "py:bot.py:Bot,url=https://host/v1?page=1&key=S",
        "py:bot.py:Bot,dsn=host=db password=S",
        'py:bot.py:Bot,headers=["Authorization: Bearer S"]',
        'py:bot.py:Bot,auth=["me","S"]',
        'openai:m,extra={"headers": {"X-Api-Key": "S"}}',
        'panel:vote,members=[openai:a; openai:b,extra={"api_key":"S"}],copies=2',
        {"py:bot.py:Bot,api_key=S": 0.5},
        {"options": {"config": "{'client_secret': 'S'}"}},
        {"members": [{"extra": {"api_key": "S"}}]},
    ],
)
def test_a_secret_is_taken_out_wherever_it_stands(value):
    value = json.loads(json.dumps(value).replace("S", SECRET))
    hidden = without_secrets(value)
    assert SECRET not in json.dumps(hidden)
    assert without_secrets(hidden) == hidden


def test_all_else_stays():
    spec = 'py:bot.py:Bot, depth=2,author=me,sort_key=up,key_file=a,system="A password: open"'
    others = {"api_key_env": "KEY", "max_tokens": 5, "template_args": {"eos_token": "</s>"}}
    recipe_keys = dict.fromkeys(Recipe.model_fields, "text")
    for value in (spec, others, recipe_keys):
        assert without_secrets(value) == value
    assert without_secrets("py:b.py:B,a=1,pwd=x,b=2") == f"py:b.py:B,a=1,pwd={HIDDEN},b=2"


def test_a_tournament_stores_none_and_takes_a_new_key(server):
    def play(secret, deals):
        players = [
            server.spec(f'extra={{"api_key":"{secret}"}}'),
            f"bot=py:bot.py:Bot,passwd={secret},url=https://me:{secret}@host",
            "broken=py:bot.py:Bot,fails=1",
        ]
        arena.tournament("kuhn_poker", players, "run", deals=deals)
        assert server.requests[-1]["api_key"] == secret

    play(SECRET, 1)
    assert not leaks("run")
    assert SECRET not in cli("export", "run").stdout
    again = cli("tournament", "--out", "run", "--trust-all")
    assert (again.exit_code, "Give it again with --agent" in again.stderr) == (2, True)
    play("another", 2)


def test_an_option_that_may_decide_play_still_tells_agents_apart():
    arena.tournament("kuhn_poker", ["a=py:bot.py:Bot,token=X", "random"], "run", deals=1)
    with pytest.raises(InputError, match="a has changed"):
        arena.tournament("kuhn_poker", ["a=py:bot.py:Bot,token=O", "random"], "run")


def test_an_earlier_tournament_shows_none_and_continues(server):
    spec = server.spec(f'extra={{"api_key":"{SECRET}"}}')
    arena.tournament("kuhn_poker", [spec, "random"], "run", deals=1)
    change("run", "UPDATE agents SET identity = replace(identity, ?, ?) WHERE name = 'model'",
           HIDDEN, SECRET)  # fmt: skip
    assert leaks("run")
    assert cli("report", "run", "--out", "report").exit_code == 0
    assert not leaks("report")
    assert SECRET not in cli("tournament", "--out", "run").stderr
    assert arena.tournament([], [], "run", deals=2, trust=True).complete
    assert server.requests[-1]["api_key"] == SECRET
    assert not leaks("run")


def test_training_stores_and_tracks_none(tiny_model, monkeypatch):
    sent = []

    class Tracker:
        id = "0"

        def __init__(self, folder, settings, known_id):
            sent.append(json.dumps(settings))

        log = close = lambda *_: None

    monkeypatch.setitem(trackers.TRACKERS, "json", Tracker)  # Any name of an installed module.
    bot = f"py:bot.py:Bot,api_key={SECRET}"
    keys = {**SHORT, "model": tiny_model, "opponents": [bot], "baselines": [bot]}
    selfplay.train(KUHN, "run", track="json", **keys)
    assert not leaks("run")
    assert HIDDEN in sent[0]
    assert SECRET not in sent[0]
    with pytest.raises(InputError, match="Give it again"):
        selfplay.train(None, "run", trust=True)

    for key in ("opponents", "baselines"):  # As an earlier release stored them.
        change("run", "UPDATE settings SET value = replace(value, ?, ?) WHERE key = ?",
               HIDDEN, SECRET, key)  # fmt: skip
    assert leaks("run")
    with arena.open_run("run") as run:
        assert SECRET not in json.dumps(run.settings())
    selfplay.train(None, "run", trust=True, steps=2)
    assert not leaks("run")


def test_a_game_may_have_a_secret_of_its_own_but_no_credential():
    source = (ROOT / "examples/take_away.py").read_text()
    Path("game.py").write_text(f"{source}\n\ndef game(**options):\n    return env()\n")
    with pytest.raises(InputError, match="api_key looks like a credential") as refusal:
        arena.tournament(f"py:game.py:game,api_key={SECRET}", PAIR, "run", deals=1)
    assert SECRET not in str(refusal.value)
    assert not leaks("run")
    arena.tournament("py:game.py:game,secret=pear", PAIR, "run", deals=1)
    with arena.open_run("run") as run:
        assert run.settings()["games"] == ["py:game.py:game,secret=pear"]
    assert arena.tournament([], [], "run", deals=2, trust=True).complete
