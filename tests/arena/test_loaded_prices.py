"""Boards and prices for PettingZoo's classic games, and for a user's own when they name it."""

import json

import pytest

import arena
import games
from arena.analysis import replay_search
from arena.analysis.playback import play_back, trusted_rules
from arena.analysis.prices import pricer_for
from arena.analysis.trust import named_rules
from arena.viewer import boards, launch
from arena.viewer.launch import is_named
from tests.support import ROOT, TAKE_AWAY, Bot, cli, self_play

PZ = "pettingzoo:classic/"


def prices(match, named=False):
    playback, pricer = play_back(match, named), pricer_for(match.game, named)
    return [pricer.price(playback, position) for position in range(len(match.turns))]


def scripted(*moves):
    remaining = iter(moves)
    return Bot(lambda _: next(remaining))


@pytest.mark.parametrize(
    ("classic", "built_in", "moves"),
    [
        ("tictactoe_v3", "tic_tac_toe", ("a1", "b1", "b2", "c1", "c3")),
        ("connect_four_v3", "connect_four", "1212121"),
        ("chess_v6", "chess", ("f3", "e5", "g4", "Qh4#")),
    ],
)
def test_a_classic_game_has_the_prices_of_the_built_in_one(classic, built_in, moves):
    found = prices(self_play(PZ + classic, scripted(*moves))[0])
    assert found == prices(self_play(built_in, scripted(*moves))[0])
    assert any(price.blunder for price in found)


@pytest.mark.parametrize(
    "game", ["tictactoe_v3", "go_v6,board_size=3", "hanabi_v5", "rps_v2", "texas_holdem_v4"]
)
def test_a_classic_game_is_drawn_for_each_seat(game):
    (match,) = self_play(PZ + game)
    playback = play_back(match)
    for seat in (None, 0, 1):
        scenes = [boards.Scene(playback.view(n, seat), match.seats) for n in (0, len(match.turns))]
        first, last = (str(boards.draw(playback.rules.name, scene)) for scene in scenes)
        assert first != last or len(match.turns) == 1


@pytest.fixture
def unsolved(monkeypatch):
    """Small games are searched, as if they were too large for the solver."""
    monkeypatch.setattr("arena.analysis.prices.why_no_equilibrium", lambda _: "too large")
    pricer_for.cache_clear()
    yield
    pricer_for.cache_clear()


def test_search_finds_the_known_strategy_of_take_away(unsolved):
    """Whoever leaves a multiple of four stones wins."""
    blunders = 0
    for match in self_play(TAKE_AWAY, deals=4):
        for turn, price in zip(match.turns, prices(match, named=True), strict=True):
            stones = int(turn.observation.split()[-1].rstrip("."))
            if price and stones <= 9:
                threw_it_away = stones % 4 not in (0, int(turn.move[-1]))
                assert price.blunder == threw_it_away
                assert not price.blunder or price.best == f"take {stones % 4}"
                blunders += price.blunder
    assert blunders


def test_with_reseed_the_search_does_not_foresee_the_dice(tmp_path, monkeypatch):
    monkeypatch.setattr(replay_search, "_MOST_PLAYOUTS", 140)
    source = "import games\ndef env(): return games.make('pig,target=6')"
    (tmp_path / "dice.py").write_text(source)
    rules = named_rules(f"py:{tmp_path}/dice.py:env")
    values = [
        replay_search.compare(rules, state, state.moves["roll"])
        for state in map(rules.start, (0, 1))
    ]
    assert values[0] == values[1]
    assert all(-1 < value < 1 for value in values[0].values())


def test_a_game_that_is_too_long_to_search_gets_no_price(unsolved, monkeypatch):
    monkeypatch.setattr(replay_search, "MOST_MOVES", 4)
    assert prices(self_play(TAKE_AWAY)[0], named=True)[0] is None


def test_a_stored_file_runs_only_when_the_user_names_its_game(tmp_path, monkeypatch):
    file, marker, run = tmp_path / "game.py", tmp_path / "ran", tmp_path / "run"
    spec, source = f"py:{file}:env", (ROOT / "examples/take_away.py").read_text()
    file.write_text(source)
    arena.tournament(spec, ["random", "other=random"], run, deals=2)
    file.write_text(f"{source}\nopen({str(marker)!r}, 'w').close()")
    games.info.cache_clear()
    games.registry._resolve.cache_clear()
    assert "--trust" in cli("analyse", run).stdout
    assert cli("analyse", run, "--trust", TAKE_AWAY).exit_code == 2
    assert not marker.exists()
    found = json.loads(cli("analyse", run, "--trust", spec, "--json").stdout)["games"][spec]
    assert marker.exists()
    assert sum(agent["lost_return"]["bad_moves"] for agent in found["agents"]) > 0
    monkeypatch.setattr(launch, "offer", lambda: launch.Offer(games=[spec]))
    assert is_named(spec)
    assert not is_named(f"{spec},most=4")


@pytest.mark.parametrize(
    "spec",
    [
        "py:pettingzoo.classic.tictactoe_v3:env",
        "py:this:s,planning=1",
        "pettingzoo:sisl/pursuit_v6",
        f"{PZ}go_v6,board_size=9999",
        f"{PZ}tictactoe_v3,render_mode=human",
    ],
)
def test_a_run_can_name_only_the_classic_games_with_their_own_options(spec):
    assert trusted_rules(spec) is None
