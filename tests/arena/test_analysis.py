"""Prices of moves, the causes of losses, and finding matches."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import product

import pyspiel
import pytest
from open_spiel.python import policy as spiel_policy
from open_spiel.python.algorithms.best_response import BestResponsePolicy

import arena
import games
from agents import Reply
from agents.baselines.simple import choices
from agents.registry import make
from arena.analysis.playback import play_back, trusted_rules
from arena.analysis.prices import pricer_for
from arena.engine.referee import Limits
from arena.engine.runner import play_in_order
from arena.records import Fixture
from arena.store.selection import FAILURES, RESULTS, Selection
from games.solvers import move_values
from tests.games.test_solvers import information_states
from tests.support import ROOT, Bot, cli, self_play

FACING_A_BET = "Your opponent bet. Your card: {}."


def price_of_last(game, moves, seed=0):
    *prefix, last = moves.split()
    fixture = Fixture(game, 0, seed, ("a", "a"), prefix=tuple(prefix))
    (match,) = play_in_order([fixture], {"a": Bot(lambda _: last)}, Limits(max_turns=1))
    return pricer_for(game).price(play_back(match), 0)


def rows_of(run, game, **options):
    return {row["agent"]: row for row in arena.analyse(run, **options)["games"][game]["agents"]}


@pytest.mark.parametrize(
    ("card", "move", "cost", "better"),
    [
        ("King", "fold", 3, "call"),  # It loses the ante, and a call wins 2.
        ("King", "call", 0, "call"),
        ("Jack", "call", 1, "fold"),
        # The equilibrium bluffs just so often that a Queen is indifferent, whatever it faces.
        ("Queen", "call", 0, "call"),
        ("Queen", "fold", 0, "fold"),
    ],
)
def test_answers_to_a_bet_in_kuhn_poker(card, move, cost, better):
    hands = self_play("kuhn_poker", Bot(lambda d: d.legal_moves[1]), deals=40)
    seeds = {m.turns[0].observation: m.seed for m in hands if card in m.turns[1].observation}
    assert len(seeds) == 2
    for seed in seeds.values():
        price = price_of_last("kuhn_poker", f"bet {move}", seed)
        assert (price.cost, price.best, price.blunder) == (cost, better, cost > 0)


def test_poker_values_add_up_to_the_published_value_of_kuhn_poker():
    opening = [row for text, row in move_values("kuhn_poker").items() if "act first" in text]
    assert sum(max(row.values()) for row in opening) / 3 == pytest.approx(-1 / 18, abs=1e-3)


def test_leduc_values_agree_with_openspiels_best_response():
    game, solved = pyspiel.load_game("leduc_poker"), games.equilibrium("leduc_poker")
    table = spiel_policy.TabularPolicy(game)
    for text, keys in information_states("leduc_poker").items():
        for key, moves in keys.items():
            for move, action in moves.items():
                table.policy_for_key(key)[action] = solved[text][move]
    responses = [BestResponsePolicy(game, seat, table) for seat in range(2)]
    compared = 0
    for text, keys in information_states("leduc_poker").items():
        response = responses["act second" in text]
        worlds = [w for key in keys for w in response.infosets[key]]
        if (total := sum(weight for _, weight in worlds)) > 1e-4:
            compared += 1
            expected = {
                move: sum(w * response.q_value(state, action) for state, w in worlds) / total
                for move, action in keys[min(keys)].items()
            }
            assert move_values("leduc_poker")[text] == pytest.approx(expected, abs=2e-3)
    assert compared > 150


def test_minimax_never_blunders_and_every_loss_to_it_is_a_bad_move(tmp_path):
    arena.tournament("tic_tac_toe", ["minimax", "random"], tmp_path, deals=40)
    rows = rows_of(tmp_path, "tic_tac_toe")
    assert rows["minimax"]["priced_moves"] > 200
    assert (rows["minimax"]["blunders"], rows["minimax"]["cost_per_match"]) == (0, 0)
    with arena.open_run(tmp_path) as run:
        lost = run.count(Selection(agent="random", result="lost"))
    assert +Counter(rows["random"]["losses"]) == {"bad_moves": lost}
    # From a drawn game against perfect play, the costs of its moves are exactly what it loses.
    assert rows["random"]["cost_per_match"] == pytest.approx(lost / 80)


@pytest.mark.parametrize(
    ("game", "moves", "better"),
    [
        ("tic_tac_toe", "a1 b1 a2 b2 c3", "a3"),
        ("connect_four", "1 7 1 7 1 4", "1"),
        ("connect_four", "1 7 1 7 1 7 4", "1"),
        ("chess", "e4 e5 Bc4 Nc6 Qh5 Nf6 d3", "Qxf7#"),
        ("chess", "e4 e5 Nf3 Qg5 a3", "Nxg5"),
        ("chess", "e4 e5 Bc4 Ba3 Nxa3 Nc6 Qh5 Nf6 d3", "Qxf7#"),
    ],
)
def test_a_missed_win_or_block_is_a_blunder(game, moves, better):
    price = price_of_last(game, moves)
    assert (price.blunder, price.best, price.exact) == (True, better, game == "tic_tac_toe")
    assert not price_of_last(game, f"{moves.rpartition(' ')[0]} {better}").cost


def test_chess_sees_an_exchange_through():
    assert not price_of_last("chess", "e4 d5 exd5").cost
    assert not price_of_last("chess", "e4 e5 Nf3 Nc6 Bb5").cost
    assert price_of_last("chess", "e4 e5 Nf3 Nc6 Nxe5").values["Nxe5"] < -0.2


def test_losses_divide_by_cause_and_add_up(tmp_path):
    entrants = {
        "nash": "nash",
        "meek": Bot(lambda d: d.legal_moves[0]),
        "mute": Bot(lambda _: "no idea"),
        "wordy": Bot(lambda _: Reply(text="Well, if", cut_off=True)),
    }
    arena.tournament("kuhn_poker", entrants, tmp_path, deals=30)
    rows = rows_of(tmp_path, "kuhn_poker")
    assert {agent: set(+Counter(row["losses"])) for agent, row in rows.items()} == {
        "nash": {"luck"},
        "meek": {"luck", "bad_moves"},
        "mute": {"forfeits"},
        "wordy": {"cut_off"},
    }
    with arena.open_run(tmp_path) as run:
        seats = [pair for m in run.summaries() for pair in zip(m.seats, m.returns, strict=True)]
        worst = rows["meek"]["worst"][0]
        example = run.match(worst["match"]).turns[worst["turn"] - 1]
    for agent, row in rows.items():
        lost = [-payoff for name, payoff in seats if name == agent and payoff < 0]
        assert sum(row["losses"].values()) == len(lost)
        assert sum(row["lost_return"].values()) == pytest.approx(sum(lost))
    assert (worst["move"], worst["better"], worst["cost"]) == ("fold", "call", 3)
    assert example.observation == worst["situation"]
    assert example.observation.endswith(FACING_A_BET.format("King"))


def test_a_blunders_example_is_the_agents_own(tmp_path):
    twins = {name: Bot(lambda d: d.legal_moves[0]) for name in "ab"}
    arena.tournament("tic_tac_toe", twins, tmp_path, deals=1)
    with arena.open_run(tmp_path) as run:
        for agent, row in rows_of(tmp_path, "tic_tac_toe").items():
            examples = [(run.match(worst["match"]), worst["turn"] - 1) for worst in row["worst"]]
            assert {match.seats[match.turns[at].seat] for match, at in examples} == {agent}


def test_estimates_are_labelled_limited_and_repeatable(tmp_path):
    arena.tournament(["connect_four", "pig"], ["mcts:50", "random"], tmp_path, deals=4)
    analysis = arena.analyse(tmp_path, search_moves=10)
    for found in analysis["games"].values():
        assert found["estimate"]
        assert all(0 < row["matches"] < row["played"] == 8 for row in found["agents"])
        assert not any(row["lost_return"]["luck"] for row in found["agents"])
    assert json.loads(cli("analyse", tmp_path, "--json", "--search-moves", 10).stdout) == analysis
    printed = cli("analyse", tmp_path, "--search-moves", 1).stdout
    assert "(estimate)" in printed
    assert "1 of 8" in printed


def test_games_without_a_price_leave_losses_unexplained(tmp_path):
    played = ["liars_dice,dice=2", "tiny_hanabi"]
    arena.tournament(played, ["random", "other=random"], tmp_path, deals=10)
    dice, team = (rows_of(tmp_path, game) for game in played)
    assert sum(row["losses"]["unexplained"] for row in dice.values()) == 20
    assert not any(count for row in team.values() for count in row["losses"].values())


def test_analysing_runs_no_file_that_a_run_names(tmp_path):
    game, marker = tmp_path / "game.py", tmp_path / "ran"
    game.write_text((ROOT / "examples/take_away.py").read_text())
    arena.tournament(f"py:{game}:env", ["random", "other=random"], tmp_path / "run", deals=3)
    game.write_text(f"open({str(marker)!r}, 'w')")
    games.info.cache_clear()
    games.registry._resolve.cache_clear()
    assert "unexplained" in cli("analyse", tmp_path / "run").stdout
    assert not marker.exists()


def test_only_plain_openspiel_games_are_loaded():
    assert pricer_for("openspiel:breakthrough(rows=6,columns=6)").exact is False
    for spec in ("openspiel:efg_game(filename=x.efg)", "openspiel:go(board_size=9999)", "future"):
        assert trusted_rules(spec) is None


def test_the_command_prints_names_as_text_and_refuses_what_is_no_run(tmp_path):
    arena.tournament("kuhn_poker", {"\x1b[2J[red]": Bot(), "b": Bot()}, tmp_path / "run", deals=5)
    printed = cli("analyse", tmp_path / "run").stdout
    assert "\\x1b[2J[red]" in printed
    assert "\x1b" not in printed
    assert cli("analyse", tmp_path).exit_code == 2


@pytest.mark.parametrize(
    "damage",
    ["matches SET effort = '['", "transcripts SET transcript = 'x'", "games SET info = '{}'"],
)
def test_a_damaged_record_gives_a_message(tmp_path, damage):
    arena.tournament("kuhn_poker", ["nash", "random"], tmp_path, deals=1)
    with closing(sqlite3.connect(tmp_path / "run.db")) as database, database:
        database.execute(f"UPDATE {damage}")
    result = cli("analyse", tmp_path)
    assert (result.exit_code, "is damaged" in result.stderr) == (2, True)


@pytest.mark.parametrize("game", games.names())
def test_a_match_plays_back_unless_its_record_disagrees(game):
    talker = Bot(lambda d: Reply(d.rng.choice(choices(d)), d.rng.choice(["", "Hello."])))
    (match,) = self_play(game, talker)
    playback = play_back(match)
    assert playback.rules.returns(playback.state(len(match.turns))) == list(match.returns)
    for change in ({"move": "no such move"}, {"observation": "Another text."}):
        turns = (*match.turns[:-1], replace(match.turns[-1], **change))
        assert play_back(replace(match, turns=turns)) is None


def test_selections_agree_with_reading_every_match(tmp_path):
    def unreliable(decision):
        roll = decision.rng.random()
        if roll < 0.03:
            raise RuntimeError("broken")
        return "no idea" if roll < 0.3 else decision.rng.choice(decision.legal_moves)

    specs = [
        "tic_tac_toe",
        "hanabi,players=3",
        "stag_hunt,rounds=2",
        "openspiel:kuhn_poker(players=4)",
    ]
    entrants = {"a": Bot(), "b": Bot(unreliable), "c": Bot()}
    arena.tournament(specs, entrants, tmp_path, deals=6, max_turns=8)

    def results(match, seats):
        returns = match.returns
        if match.game == specs[1] or not returns:
            return {"lost"} if match.outcome == "forfeit" else set()
        if len(set(returns)) == 1:
            return {"drawn"}
        found = {"won" if returns[seat] == max(returns) else "lost" for seat in seats}
        return found | ({"split"} if len(found) == 2 else set())

    def failures(match, seats):
        found = {match.outcome} - ({"forfeit"} if match.offender not in seats else set())
        retried = any(match.efforts[seat].retried_turns for seat in seats)
        return found | ({"refused reply"} if retried else set())

    def fits(match, wanted):
        everyone = range(len(match.seats))
        own = [seat for seat in everyone if wanted.agent in (None, match.seats[seat])]
        found = results(match, own)
        if wanted.agent and "split" in found:
            found = {"split"}
        named = Counter(filter(None, [wanted.agent, wanted.other]))
        return (
            wanted.game in (None, match.game)
            and named <= Counter(match.seats)
            and not (wanted.only and named and set(match.seats) - set(named))
            and wanted.result in {None, *found}
            and wanted.failure in {None, *failures(match, everyone if wanted.by_anyone else own)}
        )

    found = set()
    pairs = [(None, None), ("b", None), ("b", "b"), ("c", "b")]
    with arena.open_run(tmp_path) as run:
        everything = list(run.summaries())
        for game, pair, *rest, narrow in product(
            [None, specs[1]], pairs, [None, *RESULTS], [None, *FAILURES], [False, True]
        ):
            wanted = Selection(game, *pair, *rest, by_anyone=narrow, only=narrow and bool(game))
            expected = [match for match in everything if fits(match, wanted)]
            assert (run.select(wanted), run.count(wanted)) == (expected, len(expected)), wanted
            found.update(rest if expected else ())
        assert run.select(Selection(), 5, 3) == everything[5:8]
        assert run.select(Selection(agent="nobody")) == []
    assert found == {None, *RESULTS, *FAILURES}


def test_returns_by_role_average_to_the_mean_return(tmp_path):
    arena.tournament("tic_tac_toe", ["random", "other=random"], tmp_path, deals=100)
    board = arena.leaderboard(tmp_path)
    cells = board["details"]["tic_tac_toe"]["role_returns"]
    for row in board["games"]["tic_tac_toe"]:
        own = {cell["role"]: cell["score"] for cell in cells if cell["agent"] == row["agent"]}
        assert own["X"] > 0 > own["O"]
        assert (own["X"] + own["O"]) / 2 == pytest.approx(row["mean_return"])


def test_every_random_opening_is_priced_and_nash_can_play_from_it():
    game = "tic_tac_toe,opening=5"
    fixtures = [Fixture(game, seed, seed, ("a", "a")) for seed in range(5000, 5030)]
    matches = list(play_in_order(fixtures, {"a": make("nash")}))
    assert {match.outcome for match in matches} == {"finished"}
    prices = [pricer_for(game).price(play_back(match), 0) for match in matches]
    assert all(price.exact and not price.cost for price in prices)
