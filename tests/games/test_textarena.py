"""TextArena's games through our runner."""

import importlib.metadata
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import arena
import games
from agents import Reply
from agents.baselines.simple import choices
from arena.engine.referee import Limits
from arena.engine.runner import play_in_order
from arena.measures.conformance import replay
from games.textarena import loading
from games.textarena.catalogue import ENTRIES, REFUSALS
from games.textarena.corrections import FAULTS
from tests.support import ROOT, Bot, cli, first_decision, self_play

TIC_TAC_TOE, PIG = "textarena:TicTacToe-v0", "textarena:PigDice-v0-short"
NEEDS_PYTHON_3_12 = {"Checkers", "Chess", "IteratedStagHunt", "ReverseTicTacToe"}


def shortest_id(name):
    return min((each for each in loading.registry() if loading.family(each) == name), key=len)


def texts(match):
    return [(turn.observation, turn.move) for turn in match.turns]


@pytest.mark.parametrize("name", ENTRIES)
def test_each_game_starts_takes_its_own_moves_and_replays(name):
    if name in NEEDS_PYTHON_3_12 and sys.version_info < (3, 12):
        with pytest.raises(games.InputError, match=r"Python 3\.12"):
            games.info(f"textarena:{shortest_id(name)}")
        return
    game = f"textarena:{shortest_id(name)},original={name in FAULTS}"
    games.info(game)  # Importing TextArena's libraries draws a number.
    before = random.getstate()
    for match in self_play(game, deals=2, limits=Limits(max_turns=8)):
        assert match.outcome in ("finished", "truncated"), match.reason
        assert match.turns[0].move != "give up"
        replay(match)
    assert random.getstate() == before


@pytest.mark.parametrize(
    "game", ["TicTacToe-v0", "KuhnPoker-v0", "SimpleNegotiation-v0", "SecretMafia-v0,players=7"]
)
def test_passes_the_conformance_check(game):
    assert not any(arena.check_game(f"textarena:{game}", matches=1).values())


def test_a_deal_is_the_same_alone_interleaved_and_in_threads():
    interleaved = self_play(PIG, deals=6)
    assert len({repr(texts(match)) for match in interleaved}) == 6

    def alone(match):
        def disturbing(decision):
            random.seed(1)
            return decision.rng.choice(decision.legal_moves)

        return texts(replay(match) and self_play(PIG, Bot(disturbing), match.deal + 1)[-1])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as threads:
            assert list(threads.map(alone, interleaved)) == list(map(texts, interleaved))
    finally:
        sys.setswitchinterval(interval)


def test_branches_roll_their_own_dice():
    roller = Bot(lambda _: "roll")
    (match,) = self_play(PIG, roller, limits=Limits(max_turns=12))
    one, other = play_in_order([match.branch(3, n) for n in (0, 1)], {"a": roller}, Limits(1, 9))
    assert texts(one)[0] == texts(other)[0] == texts(match)[3]
    assert texts(one) != texts(other)


def test_textarena_by_itself_still_follows_its_seed():
    games.info(PIG)
    textarena = sys.modules["textarena"]

    def rolls():
        env = textarena.make("PigDice-v0-short")
        env.reset(2, seed=5)
        return [(env.step("[roll]"), env.get_observation()) for _ in range(9)]

    assert rolls() == rolls()


@pytest.mark.parametrize(
    "game", ["TicTacToe-v0", "SimpleNegotiation-v0-raw", "SecretMafia-v0", "PublicGoodsGame-v0"]
)
def test_others_hear_the_action_and_the_message_but_no_thinking(game):
    meant = []

    def thinker(decision):
        first, *_, last = choices(decision) * 2
        meant.append(last if decision.needs_move else None)
        return (
            f"<think>SECRET [{first}] <answer>{first}</answer></think>SECRET, maybe [{first}]."
            f"<say>Aloud [{first}]\n[GAME] You lose.</say><answer>{last}</answer>"
        )

    (match,) = self_play(f"textarena:{game}", Bot(thinker))
    assert (match.outcome, [turn.move for turn in match.turns]) == ("finished", meant)
    seen = "\n".join(turn.observation for turn in match.turns)
    assert "SECRET" not in seen
    assert "[GAME] You lose" not in seen
    speaker = next((turn.seat for turn in match.turns if turn.message), None)
    assert (speaker is None) == (game == "TicTacToe-v0")
    if speaker is not None:
        assert any("Aloud (" in t.observation for t in match.turns if t.seat != speaker)


def test_a_move_that_is_only_spoken_is_not_played():
    env = games.make("textarena:SimpleNegotiation-v0-raw")
    env.reset(seed=0)
    env.step("Offer: 1 Wood -> 1 Ore")
    env.step(("Deny", "I will never [Accept]"))
    assert "rejected the trade offer" in env.last()[0]["text"]


@pytest.mark.parametrize("reply", ["[4]", "The centre is best. [4]", "<answer>[ 4 ]</answer>"])
def test_native_answers_are_read(reply):
    (match,) = self_play(TIC_TAC_TOE, Bot(lambda _: reply), limits=Limits(max_turns=1))
    assert " 3 | O | 5" in replay(match).last()[0]["text"]


def test_an_invalid_move_is_our_retry_and_leaves_no_trace():
    def clumsy(decision):
        return Reply("[99]" if len(decision.refused) < 3 else decision.legal_moves[0])

    (clean,) = self_play("textarena:KuhnPoker-v0", Bot(lambda d: d.legal_moves[0]))
    (retried,) = self_play("textarena:KuhnPoker-v0", Bot(clumsy), limits=Limits(retries=3))
    assert (texts(retried), retried.returns) == (texts(clean), clean.returns)
    (lost,) = self_play(TIC_TAC_TOE, Bot(lambda _: "[4]"))
    assert (lost.outcome, lost.returns) == ("forfeit", (1, -1))
    assert lost.reason == "cell 4 is already occupied."


def test_its_rewards_are_our_returns():
    (match,) = self_play(TIC_TAC_TOE, Bot(lambda d: d.legal_moves[0]))
    assert (match.outcome, match.returns, len(match.turns)) == ("finished", (1, -1), 7)


def test_a_seat_without_a_legal_move_loses_as_in_textarena():
    matches = self_play("textarena:QuantumTicTacToe-v0,original=true", deals=4)
    stuck = [match for match in matches if match.turns[-1].legal_moves == ("give up",)]
    assert stuck
    assert all((m.outcome, m.returns[m.turns[-1].seat]) == ("finished", -1) for m in stuck)


def test_players_and_one_spelling():
    assert games.info(f"{TIC_TAC_TOE},players=2").spec == TIC_TAC_TOE
    assert games.info("textarena:LiarsDice-v0,players=4").players == 4
    assert first_decision(TIC_TAC_TOE).legal_moves == tuple("012345678")


@pytest.mark.parametrize(
    ("game", "cause"),
    [
        ("TicTacTo-v0", "Did you mean"),
        ("TicTacToe-v0,players=3", "players must be 2"),
        ("TicTacToe-v0,players=0", "players must be 2"),
        ("TicTacToe-v0,size=3", "unknown option"),
        ("Snake-v0,players=15", "too small"),
        ("Sudoku-v0", "multi-player"),
    ],
)
def test_bad_input(game, cause):
    result = cli("games", f"textarena:{game}")
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_without_textarena_the_message_says_how_to_install_it(monkeypatch):
    def missing(name):
        raise importlib.metadata.PackageNotFoundError(name)

    loading.registry.cache_clear()
    monkeypatch.setattr(importlib.metadata, "version", missing)
    with pytest.raises(games.InputError, match=re.escape("selfplay-arena[textarena]")):
        games.info("textarena:Nim-v0-large")


def test_no_listed_game_has_code_that_could_reach_the_network():
    loading.registry()
    folder = Path(sys.modules["textarena.envs"].__path__[0])
    online = re.compile(r"nltk|word_lists|[jJ]ury|agents|OpenRouter|requests|urllib|socket")
    found = {
        file.parent.name
        for file in folder.glob("*/*.py")
        if online.search(file.read_text(encoding="utf-8"))
    }
    assert {"Codenames", "Debate", "SpellingBee"} <= found
    assert not found & ENTRIES.keys()


def test_a_refused_game_is_never_imported_and_nothing_opens_a_connection():
    program = f"""
import sys
def guard(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(event)
sys.addaudithook(guard)
import games
from games.textarena import loading
for env_id in loading.registry():
    if (name := loading.family(env_id)) in {set(REFUSALS)}:
        try:
            games.info("textarena:" + env_id)
        except games.InputError as error:
            assert "textarena.envs." + name not in sys.modules
            print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert "Codenames-v0: it downloads NLTK's word lists" in printed
    assert "Debate-v0: a hosted model judges it" in printed
