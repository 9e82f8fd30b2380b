"""PettingZoo's classic games, and environments that were not written for this project."""

import importlib
import json
import random
import sys

import pettingzoo
import pytest

import arena
import games
import selfplay
from agents import parse_move
from arena.cluster.worker_pool import _files_of
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.measures.conformance import replay
from games.chance import Chance
from games.registry import definition
from games.spiel import SpielState
from games.stock.classic import CLASSIC
from tests.support import ROOT, TAKE_AWAY, Bot, cli, export, first_decision, self_play

PZ = "pettingzoo:classic/"
ENVS = f"py:{ROOT}/tests/games/stock_envs.py"
FACTS = "kind=mixed-motive,return_range=[0,6]"
PENNIES = f"{ENVS}:Pennies,{FACTS}"
QUICK = [
    *(spec for spec in CLASSIC if not any(slow in spec for slow in ("go_", "chess", "hanabi"))),
    f"{PZ}go_v6,board_size=3",
    f"{PZ}texas_holdem_v4,num_players=4",
    f"{PZ}hanabi_v5,colors=2,ranks=2,hand_size=2,planning=1",
]


def positions(spec, seed, avoid="nothing", most=1000):
    """Each position of a random match, with its rules."""
    rules, rng = definition(spec), random.Random(seed)
    state = rules.deal(Chance(seed))
    while state.mover is not None and len(state.played) < most:
        yield rules, state
        moves = [a for name, a in state.moves.items() if not name.startswith(avoid)]
        rules.apply(state, rng.choice(moves or list(state.moves.values())), "")


def test_every_classic_game_is_known():
    registered = {key for key in pettingzoo.aec_registry if key.startswith("classic/")}
    assert {f"pettingzoo:{key.replace('-v', '_v')}" for key in registered} == set(CLASSIC)


@pytest.mark.parametrize("game", [*QUICK, PENNIES, f"{ENVS}:pennies_in_turns,{FACTS}"])
def test_passes_the_conformance_check(game, monkeypatch):
    monkeypatch.setattr("arena.measures.leaks._LINES", 1)
    assert not any(arena.check_game(game, matches=1).values())


def test_interleaved_matches_replay_alone_and_print_nothing(capsys):
    """Go keeps its size in a global, and Pennies uses both global generators."""
    specs = [games.info(s).spec for s in (*QUICK, f"{PZ}go_v6,board_size=4", PENNIES)]
    tables = {spec: [("a",) * games.info(spec).players] for spec in specs}
    fixtures = [f for s in specs for f in schedule.fixtures(s, tables[s], range(3), 0)]
    for match in play_in_order(fixtures, {"a": Bot()}):
        assert match.outcome == "finished", match.reason
        assert json.dumps(replay(match).describe())
    assert not capsys.readouterr().out


@pytest.mark.parametrize("game", [f"{PZ}texas_holdem_v4", f"{PZ}hanabi_v5", PENNIES])
def test_a_seed_decides_the_deal(game):
    texts = [first_decision(game, seed).text for seed in (1, 2, 1)]
    assert texts[0] == texts[2] != texts[1]


@pytest.mark.parametrize("game", ["tictactoe_v3", "connect_four_v3", "chess_v6"])
def test_board_games_agree_with_openspiel(game):
    for seed in range(2):
        built_in = definition(definition(PZ + game).name)
        twin, names = built_in.deal(Chance(0)), {}
        for rules, state in positions(PZ + game, seed, most=70):
            if state.played:
                built_in.apply(twin, built_in.moves(twin)[names[state.played[-1][1]]], "")
            names = {action: name for name, action in state.moves.items()}
            assert set(state.moves) == set(built_in.moves(twin))
            assert rules.role(state, state.mover) == built_in.role(twin, twin.mover)
            ours, theirs = rules.view(state, state.mover), built_in.view(twin, twin.mover)
            assert ours["board"] == theirs["board"]
            assert rules.render(ours).split("FEN")[0] == built_in.render(theirs).split("FEN")[0]


def test_go_shows_each_stone_where_its_move_put_it():
    for rules, state in positions(f"{PZ}go_v6,board_size=5", 0):
        true = ["".join(".XO"[stone] for stone in row) for row in state.env._go.board]
        assert rules.view(state, 0)["board"] == rules.view(state, 1)["board"] == true
    state = rules.deal(Chance(0))
    rules.apply(state, state.moves["B4"], "")
    assert "   A B C D E\n 5 . . . . .\n 4 . X . . ." in rules.render(rules.view(state, 1))


@pytest.mark.parametrize(
    "options", ["", ",players=4,hand_size=3,ranks=3", ",colors=2,ranks=2,hand_size=4"]
)
def test_hanabi_reads_the_bits_as_openspiel_words_them(options):
    """The built-in game follows the same match from OpenSpiel's text for each seat."""
    twin = None
    for rules, state in positions(
        f"{PZ}hanabi_v5{options}", 1, avoid="nothing" if options else "play"
    ):
        spiel, built_in = state.env.hanabi_env.game_state, rules._built_in
        notes = []
        if twin:
            built_in.apply(twin, state.played[-1][1], "")
            notes = twin.notes
        twin = SpielState(spiel.clone(), Chance(0), state.mover, notes=notes)
        assert state.moves == built_in.moves(twin)
        for seat in range(rules.seats):
            ours = rules.view(state, seat)
            assert rules.render(ours) == built_in.render(built_in.view(twin, seat))
            assert not any(card["colour"] or card["rank"] for card in ours["hands"][seat])
        assert rules.view(state, None)["hands"] == built_in.view(twin, None)["hands"]
        assert state.returns[0] == sum(ours["fireworks"].values())


@pytest.mark.parametrize("game", ["texas_holdem_v4", "texas_holdem_no_limit_v6,num_players=3"])
def test_holdem_shows_a_seat_its_own_cards_and_no_others(game):
    def name(card):
        rank = {"A": "Ace", "T": "10", "J": "Jack", "Q": "Queen", "K": "King"}.get(card.rank)
        suit = {"S": "spades", "H": "hearts", "D": "diamonds", "C": "clubs"}[card.suit]
        return f"{rank or card.rank} of {suit}"

    most_public = 0
    for seed in range(4):
        for rules, state in positions(PZ + game, seed, avoid=("fold", "all in", "bet the")):
            table = state.env.env.game
            public = {name(card) for card in table.public_cards}
            most_public = max(most_public, len(public))
            for seat, player in enumerate(table.players):
                view, hand = rules.view(state, seat), {name(card) for card in player.hand}
                assert (set(view["hands"][seat]), set(view["public_cards"])) == (hand, public)
                unseen = [*table.dealer.deck, *(c for p in table.players for c in p.hand)]
                assert {
                    name(card) for card in unseen if name(card) in json.dumps(view)
                } <= hand | public
    assert most_public == 5


def test_leduc_shows_the_true_card_and_chips_whatever_the_other_holds():
    for seed in range(8):
        for rules, state in positions(f"{PZ}leduc_holdem_v4", seed, avoid="fold"):
            own, other = state.env.env.game.players[:: 1 - 2 * state.mover]
            view = rules.view(state, state.mover)
            assert view["hands"][state.mover][0][0] == own.hand.rank
            assert f"yours {own.in_chips}, your opponent's {other.in_chips}." in view["text"]
            rank, other.hand.rank = other.hand.rank, "Q" if other.hand.rank == "K" else "K"
            assert rules.view(state, state.mover) == view
            other.hand.rank = rank


@pytest.mark.parametrize(("game", "worst"), [("leduc_holdem_v4", -7), ("texas_holdem_v4", -25)])
def test_the_range_of_returns_is_that_of_raising_to_the_end(game, worst):
    raiser = Bot(lambda d: "raise" if "raise" in d.legal_moves else "call")
    returns = [min(match.returns) for match in self_play(PZ + game, raiser, deals=4)]
    assert min(returns) == worst == games.info(PZ + game).return_range[0]


def test_the_rules_of_rock_paper_scissors_say_what_the_environment_pays():
    spec = f"{PZ}rps_v2,max_cycles=1,num_actions=5"
    claims = games.info(spec).rules.split(": ")[1].split(". ")[0].split("; ")
    wins = {(c.split()[0], t) for c in claims for t in c.split(" beats ")[1].split(", ")}
    assert len(wins) == 10
    for pair in wins:
        assert self_play(spec, Bot(lambda d, pair=pair: pair[d.seat]))[0].returns == (1, -1)


@pytest.mark.parametrize("game", [f"{PZ}rps_v2", PENNIES])
def test_a_pending_move_stays_hidden(game):
    seen = []
    for first in (0, 1):
        env = games.make(game)
        env.reset(seed=0)
        env.step(first)
        pending = env.last()
        for _ in env.possible_agents[1:]:
            env.step(0)
        seen.append((pending[0]["text"], pending[4], env.observe("player_1")["text"]))
    assert seen[0][:2] == seen[1][:2]
    assert seen[0][2] != seen[1][2]


def test_options_supply_what_an_environment_lacks():
    spec = f'{PENNIES},moves=["tails","heads"],rules="Show a side, x=1 (of two.",rounds=4'
    info = games.info(spec)
    assert (info.rules, info.players) == ("Show a side, x=1 (of two.", 3)
    assert games.info(info.spec) == info
    (match,) = self_play(spec, Bot(lambda d: "tails" if d.role == "cat" else "heads"))
    assert [turn.seat for turn in match.turns] == [0, 1, 2, 0, 1, 2, 0, 2, 0, 2]
    assert match.returns[0] > match.returns[1] > match.returns[2] == 0
    assert match.turns[3].observation.startswith(
        'You are ann.\nYour observation: {"shown": [6, 6, 5]'
    )
    assert first_decision(PENNIES).legal_moves == ("5", "6")


@pytest.mark.parametrize(
    "spec",
    [
        "py:pettingzoo.classic.tictactoe_v3:env",
        f"{ENVS}:tic_tac_toe,kind=zero-sum,return_range=[-1,1]",
        f"{PZ}tictactoe_v3,rules=Three in a row.",
    ],
)
def test_a_classic_game_is_readable_however_it_is_named(spec):
    assert first_decision(spec).text == first_decision("tic_tac_toe").text
    assert (games.info(spec).rules == "Three in a row.") == ("rules=" in spec)


def test_a_wrapper_may_have_changed_a_classic_game_so_its_numbers_are_shown():
    spec = f"{ENVS}:wrapped_tic_tac_toe,kind=zero-sum,return_range=[-1,1]"
    second = self_play(spec)[0].turns[1]
    assert "Your observation: [[[" in second.observation
    assert len(second.legal_moves) == 8


def test_workers_are_sent_files_and_not_modules():
    assert _files_of(["py:pettingzoo.classic.rps_v2:env", "py:game.py:env"]) == ["game.py"]


def test_a_game_of_your_own_still_gets_an_option_that_is_named_like_ours(tmp_path):
    source = (ROOT / "examples/take_away.py").read_text()
    (tmp_path / "game.py").write_text(f"{source}\ndef any_(**o): return TakeAway(o['moves'])")
    assert "1 to 2 stones" in games.info(f"py:{tmp_path}/game.py:any_,moves=2").rules
    assert games.info(f"{TAKE_AWAY},rules=Take some.").rules == "Take some."


def test_a_copy_of_the_state_is_at_the_same_position():
    pieces = []

    def count_and_disturb(decision):
        pieces.append(42 - decision.state.board.count(0))
        decision.state.step(6)
        return str(decision.seat + 1)

    self_play(f"{PZ}connect_four_v3", Bot(count_and_disturb))
    assert pieces == list(range(7))


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        (f"{ENVS}:Pennies", "such as ,kind=zero-sum,return_range=[-1,1]"),
        (f"{PENNIES},actions=box", "actions of ann are a Box"),
        (f"{PENNIES},actions=several", "are a MultiDiscrete"),
        (f"{PENNIES},width=5000", "more than 2000 numbers"),
        (f"{PENNIES},seeded=false", "starts differently for the same seed"),
        (f'{PENNIES},moves=["one"]', "1 names for 2 actions"),
        (f'{PENNIES},moves=["a","A"]', "the same name"),
        (f"{PENNIES},perfect_information=true", "made at once"),
        (f"{PENNIES},planning=1", "cooperative"),
        (f"{PENNIES},colour=1", "colour"),
        (f"{PZ}tictactoe_v2", "Did you mean 'classic/tictactoe_v3'"),
        (f"{PZ}go_v6,board_size=500", "board_size"),
        (f"{PZ}hanabi_v5,colors=2,ranks=2", "too few cards"),
        (f"{PZ}tictactoe_v3,render_mode=human", "unknown option"),
        ("py:pettingzoo.classic.tictactoe_v3:env,render_mode=human", "window"),
        ("py:pettingzoo.classic.tictactoe_v3:envv", "Did you mean 'env'"),
        ("py:no_such.module:env", "cannot be imported"),
    ],
)
def test_what_cannot_be_played_is_refused_with_the_reason(spec, reason):
    with pytest.raises(games.InputError) as refusal:
        games.info(spec)
    assert reason in str(refusal.value)


@pytest.mark.parametrize(
    "spec",
    [
        f"{PZ}rps_v2,max_cycles=77",
        f"{PZ}rps_v2,rules=Throw.",
        "py:pettingzoo.classic.rps.rps:raw_env",
    ],
)
def test_a_missing_extra_gives_the_command_that_installs_it(spec, monkeypatch):
    importlib.import_module("pettingzoo.classic.rps.rps")
    monkeypatch.delitem(sys.modules, "pettingzoo.classic.rps.rps")
    monkeypatch.setitem(sys.modules, "pygame", None)
    with pytest.raises(games.InputError, match=r"pip install 'pettingzoo\[classic\]'"):
        games.info(spec)
    assert cli("games", spec).exit_code == 2


@pytest.mark.parametrize("game", ["go_v6", "chess_v6"])
def test_the_long_games_moves_are_read_back(game):
    legal = first_decision(PZ + game).legal_moves
    assert all(parse_move(f"<answer>{move}</answer>", legal) == move for move in legal[::7])


def test_rae_trains_on_a_classic_game(tiny_model, tmp_path):
    job = {"steps": 2, "matches_per_step": 8, "evaluation_deals": 2, "model": tiny_model}
    selfplay.train("rae_table", tmp_path, games=f"{PZ}tictactoe_v3", **job)
    assert {match["outcome"] for match in export(tmp_path)} == {"finished"}
    assert arena.play(f"{PZ}tictactoe_v3", [f"hf:{tmp_path}", "random"]).outcome == "finished"
