import csv
import io
import json
import subprocess
import sys
from collections import Counter

import pyspiel
import pytest

import arena
import games
from arena.jobs import schedule
from arena.measures.conformance import replay
from tests.support import ALWAYS_BET, ROOT, Bot, cli, export, flags

POKER = ("tournament", "--game", "kuhn_poker", "--agent", "nash", "--agent", "random")


def test_the_same_seed_gives_the_same_export(tmp_path, tiny_model):
    exports = []
    for folder, seed in (("one", 3), ("two", 3), ("three", 4)):
        cli(
            *POKER,
            "--agent",
            f"hf:{tiny_model}",
            "--deals",
            20,
            "--seed",
            seed,
            "--out",
            tmp_path / folder,
        )
        exports.append(cli("export", tmp_path / folder).stdout)
    assert exports[0] == exports[1] != exports[2]
    match = json.loads(exports[0].splitlines()[0])
    assert match.keys() >= {"id", "game", "seed", "seats", "returns", "outcome", "turns"}
    assert match["turns"][0].keys() >= {"seat", "prompt", "reply", "move", "message"}


def test_every_pairing_plays_the_same_deals_from_both_seats(tmp_path):
    arena.tournament("leduc_poker", ["nash", "random", "other=random"], tmp_path, deals=4)
    with arena.open_run(tmp_path) as run:
        matches = list(run.matches())
    assert Counter(match.seats for match in matches).most_common() == [
        (m.seats, 4) for m in matches[:6]
    ]
    assert len({(m.deal, *replay(m).describe()["cards"]) for m in matches}) == 4
    assert matches[5].turns[0].observation in cli(
        "replay", tmp_path, matches[5].id[:6]
    ).stdout.replace("    ", "")


@pytest.mark.parametrize(
    "game", ["avalon", "werewolf", "hanabi,players=3", "hanabi,players=4", "stag_hunt"]
)
@pytest.mark.parametrize("count", [1, 2, 3, 5, 8])
def test_each_agent_has_each_seat_equally_often(game, count):
    info, names = games.info(game), list("abcdefgh"[:count])
    fixtures = list(schedule.fixtures(game, schedule.round_robin(info, names), [0], 0))
    seated = Counter((seat, name) for f in fixtures for seat, name in enumerate(f.seats))
    assert (len(seated), len(set(seated.values()))) == (count * info.players, 1)
    assert len({fixture.id for fixture in fixtures}) == len(fixtures)


def test_the_field_and_cooperative_schedules(tmp_path):
    def seatings(game, **settings):
        arena.tournament(game, dict.fromkeys("abc", "random"), tmp_path / game, deals=1, **settings)
        return sorted("".join(match["seats"]) for match in export(tmp_path / game))

    assert seatings("kuhn_poker", schedule="field") == ["ab", "ac", "ba", "ca"]
    assert seatings("tiny_hanabi") == [a + b for a in "abc" for b in "abc"]


def test_more_deals_and_one_more_agent_play_only_what_is_missing(tmp_path):
    bot = Bot()
    arena.tournament("kuhn_poker", {"bot": bot, "nash": "nash"}, tmp_path / "grown", deals=3)
    field = {"random": "random", "nash": "nash", "bot": bot}
    assert arena.tournament("kuhn_poker", field, tmp_path / "grown", deals=6).complete
    asked = [(decision.match_id, decision.text) for decision in bot.decisions]
    assert len(asked) == len(set(asked))
    arena.tournament("kuhn_poker", dict(reversed(field.items())), tmp_path / "whole", deals=6)
    assert export(tmp_path / "grown") == export(tmp_path / "whole")


def moves_of(run):
    return [[turn["move"] for turn in match["turns"]] for match in export(run)]


@pytest.mark.parametrize("kind", ["round-robin", "field", "adaptive"])
def test_each_table_has_samples_of_its_own_whatever_the_names(tmp_path, kind):
    for names in ("abc", "zyx"):
        field = dict.fromkeys(names, "random")
        arena.tournament("connect_four", field, tmp_path / names, deals=2, schedule=kind)
    played = moves_of(tmp_path / "abc")
    assert len(set(map(tuple, played))) == len(played) >= 8
    assert played == moves_of(tmp_path / "zyx")


def test_a_small_budget_reads_little_of_a_long_schedule(tmp_path, server, monkeypatch):
    def deal_seed(*arguments):
        dealt.append(arguments)
        return len(dealt)

    dealt, field = [], [server.spec("concurrency=2"), "random"]
    monkeypatch.setattr("arena.jobs.schedule.deal_seed", deal_seed)
    for tokens in (2000, 4000, 0):
        dealt.clear()
        standing = arena.tournament("kuhn_poker", field, tmp_path, deals=10**6, max_tokens=tokens)
        assert len(dealt) < 10_000
        assert 0 < standing.outcomes.total() == len(export(tmp_path))
        assert standing.planned == 2 * 10**6


def test_a_changed_agent_or_seed_is_refused_and_a_new_price_is_not(tmp_path, server):
    def run(options, *more):
        entrants = flags("agent", server.spec(options), "random")
        return cli(
            "tournament", "--game", "kuhn_poker", *entrants, "--deals", 2, "--out", tmp_path, *more
        )

    assert run("temperature=1").exit_code == 0
    before = export(tmp_path)
    assert run("temperature=1.0,price_in=1,price_out=1,timeout=9,concurrency=1").exit_code == 0
    for result, cause in (
        (run("temperature=0"), "temperature"),
        (run("temperature=1", "--seed", 1), "seed"),
    ):
        assert result.exit_code == 2
        assert cause in result.stderr
    assert export(tmp_path) == before


def test_a_mended_agent_file_replays_its_void_matches(tmp_path):
    source = "class Bot:\n    def __init__(self, api_key): ...\n"
    source += "    def act(self, ds):\n        return [d.legal_moves[{}] for d in ds]\n"
    (tmp_path / "bot.py").write_text(source.format("9 * ('King' in d.text)"))
    command = (
        *POKER,
        "--agent",
        f"py:{tmp_path}/bot.py:Bot,api_key=hunter2",
        "--deals",
        9,
        "--out",
        tmp_path / "run",
    )
    assert "IndexError" in cli(*command).stderr
    assert "not rated" in cli("leaderboard", tmp_path / "run").stdout
    (tmp_path / "bot.py").write_text(source.format(0))
    assert cli(*command).exit_code == 2
    assert cli(*command, "--retry-void").exit_code == 0
    assert not any(b"hunter2" in file.read_bytes() for file in (tmp_path / "run").iterdir())


FILE = """\
games = ["kuhn_poker"]   # é
deals = 3
out = '{out}'

[[agents]]
name = "Zoë's bot"
spec = 'py:{bot}:KingOnly'
bluff = 0.5

[[agents]]
spec = "nash"
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\r")])
def test_a_tournament_file_as_people_save_it(tmp_path, encoding, newline):
    (bot := tmp_path / "my bots.py").write_text((ROOT / "examples/poker_bots.py").read_text())
    for out, saved_as in (("clean", ("utf-8", "\n")), ("à part", (encoding, newline))):
        text = FILE.format(out=tmp_path / out, bot=bot)
        (tmp_path / "t.toml").write_text(text, saved_as[0], newline=saved_as[1])
        assert cli("tournament", tmp_path / "t.toml", "--deals", 4).exit_code == 0
    assert export(tmp_path / "clean") == export(tmp_path / "à part")
    assert [match["seats"] for match in export(tmp_path / "clean")][6] == ["Zoë's bot", "nash"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'deals = 3\ngames = ["kuhn_poker]\n', "line 2"),
        (b"deals = 3\n# \xe9\n", "line 2"),
        ("deals = 3".encode("utf-16"), "UTF-8"),
        (b"deal = 3", "'deals'"),
        (b'games = "kuhn_poker"', "must be a list"),
        (b'[[agents]]\nname = "x"', "needs a spec"),
    ],
)
def test_a_bad_tournament_file(tmp_path, content, cause):
    (tmp_path / "t.toml").write_bytes(content)
    result = cli("tournament", tmp_path / "t.toml")
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("play", "kuhn", "random", "random"), "'kuhn_poker'"),
        (("play", "hanabi,player=3", "random"), "'players'"),
        (("play", "hanabi,players=7", "random"), "less than or equal to 5"),
        (("play", "tic_tac_toe,opening=9", "random", "random"), "outlast"),
        (("play", "avalon", "random", "random"), "takes 5 agents"),
        (("play", "kuhn_poker", "randon", "random"), "'random'"),
        (("play", "kuhn_poker", "random:3", "random"), "no argument"),
        (("play", "kuhn_poker", "hf", "random"), "hf:MODEL"),
        (("play", "kuhn_poker", "hf:m,temprature=1", "random"), "'temperature'"),
        (("play", "kuhn_poker", "hf:./no/such/model", "random"), "./no/such/model"),
        (("play", "kuhn_poker", "py:missing.py:Bot", "random"), "no file missing.py"),
        (("play", "kuhn_poker", ALWAYS_BET[:-1], "random"), "'AlwaysBet'"),
        (("exploitability", "avalon", "random"), "zero-sum games of two"),
        (("leaderboard", "nowhere"), "not a run"),
        ((*POKER, "--out", "/dev/null/run"), "cannot write"),
        ((*POKER, "--out", "run", "--deals", 0), "deals"),
        ((*POKER, "--out", "run", "--deals", 9_000_000), "at most 10,000,000"),
        ((*POKER, "--out", "run", "--agent", "nash"), "NAME=SPEC"),
        ((*POKER[:-2], "--out", "run"), "at least 2 agents"),
        (POKER, "--out"),
    ],
)
def test_bad_input_is_found_before_any_play(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    result = cli(*arguments)
    assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert cause in result.stderr


def test_hostile_text_stays_text(tmp_path):
    name = "=cmd|' [bold]x[/bold] <b>\x1b[2J"
    agents = {name: Bot(lambda _: "\x1b]0;title\x07[red]\ud800"), "+1": "random"}
    arena.tournament("kuhn_poker", agents, tmp_path, deals=2)
    for command in (("export",), ("leaderboard",)):
        rows = list(csv.DictReader(io.StringIO(cli(*command, tmp_path, "--format", "csv").stdout)))
        assert {row["agent"][:2] for row in rows} == {"'=", "'+"}
    assert "-2.0" in [row["mean_return"] for row in rows], "numbers stay numbers"
    shown = (
        cli("leaderboard", tmp_path).stdout
        + cli("replay", tmp_path, export(tmp_path)[0]["id"]).stdout
    )
    assert "[bold]x[/bold]" in shown
    assert "\x1b" not in shown
    assert (
        r"=cmd\|' \[bold\]x\[/bold\] \<b\>"
        in cli("leaderboard", tmp_path, "--format", "markdown").stdout
    )


def test_pgn_replays_in_a_fresh_game(tmp_path):
    arena.tournament("chess,opening=3", {'A "q"': "random", "b": "random"}, tmp_path, deals=1)
    tags, text, *_ = cli("export", tmp_path, "--format", "pgn").stdout.split("\n\n")
    *moves, result = [word for word in text.split() if not word.endswith(".")]
    state = pyspiel.load_game("chess").new_initial_state()
    for move in moves:
        state.apply_action(state.string_to_action(move))
    assert state.is_terminal()
    assert result == {1: "1-0", -1: "0-1", 0: "1/2-1/2"}[state.returns()[1]]
    assert '[White "b"]\n[Black "A \\"q\\""]' in tags


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import arena.cli, selfplay.cli", {"numpy", "pydantic", "pyspiel", "scipy"}),
        ("import arena; arena.play('kuhn_poker', ['nash', 'random'])", {"httpx2"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, unwanted):
    listing = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not set(listing.split()) & {"torch", "transformers", "streamlit", *unwanted}
