import asyncio
import threading
import weakref
from pathlib import Path

import pytest

import agents
import arena
from agents import Reply
from arena.engine.match_pool import LocalMatchPool, PoolLost
from arena.engine.referee import Limits
from arena.engine.requests import ReplyLog
from arena.engine.runner import play_in_order, play_matches
from arena.jobs import schedule
from arena.store import RunWriter
from arena.store.journal import Journal
from games import Stopped
from tests.support import TAKE_AWAY, Bot, self_play


def duel(game, deals):
    return list(schedule.fixtures(game, [("a", "b")], range(deals), 0))


def test_an_agent_gets_all_its_waiting_decisions_at_once():
    bot = Bot(lambda decision: decision.legal_moves[0])
    self_play("kuhn_poker", bot, deals=100)
    assert [len(batch) for batch in bot.batches] == [100, 100]


def test_deals_and_sampling_depend_on_no_agent_or_name():
    def openings(names, first):
        fixtures = schedule.fixtures("leduc_poker", [names], range(30), 7)
        matches = play_in_order(fixtures, dict(zip(names, (first, Bot()), strict=True)))
        return [match.turns[0].observation for match in matches], [match.turns for match in matches]

    assert openings(("a", "b"), Bot()) == openings(("y", "x"), Bot())
    assert (
        openings(("a", "b"), Bot())[0] == openings(("a", "b"), Bot(lambda d: d.legal_moves[0]))[0]
    )


def test_a_refused_reply_gets_one_retry_that_says_why():
    bot = Bot(lambda d: "<answer>bet</answer>" if d.refused else "<answer>all in</answer>")
    turn = arena.play("kuhn_poker", [bot, "random"]).turns[0]
    assert [attempt.problem for attempt in turn.attempts] == [
        "'all in' is not exactly one of the legal moves.",
        None,
    ]
    assert turn.move == "bet"
    assert bot.decisions[1].refused == turn.attempts[:1]


@pytest.mark.parametrize(
    "reply", ["gibberish", Reply(text="<answer>bet</answer>", cut_off=True), Reply()]
)
@pytest.mark.parametrize("retries", [0, 2])
def test_no_move_is_ever_played_for_an_agent(reply, retries):
    (match,) = self_play("kuhn_poker", Bot(lambda _: reply), limits=Limits(retries=retries))
    assert (match.outcome, match.returns, match.offender) == ("forfeit", (-2, 2), 0)
    assert [(turn.move, len(turn.attempts)) for turn in match.turns] == [(None, retries + 1)]


def test_what_a_forfeit_pays_in_each_kind_of_game():
    def forfeit(game, choose):
        (match,) = self_play(game, Bot(choose))
        assert match.outcome == "forfeit"
        return match

    assert forfeit("tiny_hanabi", lambda d: "?" if d.seat else "left").returns == (0, 0)
    late = forfeit("stag_hunt", lambda d: "?" if d.view["rounds_played"] == 2 else "stag")
    assert late.returns == (0, 8)
    three = forfeit("openspiel:kuhn_poker(players=3)", lambda _: "?")
    assert three.returns == (-2, 1, 1)
    teams = forfeit("avalon", lambda _: "?")
    guilty = teams.sides[teams.offender]
    assert teams.returns == tuple(-1 if side == guilty else 1 for side in teams.sides)


def test_talk_needs_a_message_and_an_empty_one_is_silence():
    def speak(decision):
        answer = f"<answer>{decision.legal_moves[0]}</answer>"
        return f"<say></say>{answer}" if decision.refused else answer

    (match,) = self_play("avalon", Bot(speak))
    proposal, remark = match.turns[:2]
    assert "no message" in proposal.attempts[0].problem
    assert (proposal.move, proposal.message, remark.move, remark.message) == (
        "propose 1 2",
        "",
        None,
        "",
    )


@pytest.mark.parametrize("game", ["negotiation", "avalon", "werewolf"])
def test_thinking_never_reaches_another_prompt(game):
    def speak(decision):
        move = decision.rng.choice(decision.legal_moves)
        text = f"<think>SECRET <say>SECRET</say></think>SECRET <say>public</say> SECRET [{move}]"
        return Reply(text=text, reasoning="SECRET")

    bot = Bot(speak)
    assert {match.outcome for match in self_play(game, bot, deals=3)} == {"finished"}
    assert any("public" in decision.text for decision in bot.decisions)
    assert not any("SECRET" in f"{d.text}{d.view}{d.refused}" for d in bot.decisions)


@pytest.mark.parametrize(
    "mishap",
    [lambda: 1 / 0, lambda: 42, lambda: Reply(move=3), lambda: Reply("bet", probabilities=[1])],
)
def test_an_agents_error_voids_only_the_matches_that_cause_it(mishap):
    bot = Bot(lambda d: mishap() if "King" in d.text else d.rng.choice(d.legal_moves))
    for match, healthy in zip(
        self_play("kuhn_poker", bot, 30), self_play("kuhn_poker", deals=30), strict=True
    ):
        if any("King" in turn.observation for turn in healthy.turns):
            assert (match.outcome, match.fault, match.returns) == ("void", "error", ())
        else:
            assert match == healthy


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_batch_that_ran_out_of_memory_is_freed_before_its_halves_are_tried(is_wrapped):
    class Cache:
        def __init__(self, size):
            self.size = size

    class Model(Bot):
        def generate(self, decisions):
            allocated.add(cache := Cache(len(decisions) + 9 * (decisions[0].match_id == too_long)))
            if sum(each.size for each in allocated) > 4:
                raise MemoryError("out of memory")
            del cache
            return super().act(decisions)

        def act(self, decisions):
            try:
                return self.generate(decisions)
            except MemoryError as error:
                if is_wrapped:
                    raise RuntimeError("generation failed") from error
                raise

    allocated, healthy = weakref.WeakSet(), self_play("kuhn_poker", deals=16)
    too_long = None
    assert self_play("kuhn_poker", Model(), deals=16) == healthy
    too_long = healthy[0].id
    with pytest.raises(Stopped, match="a ran out of memory"):
        self_play("kuhn_poker", Model(), deals=16)


def test_a_games_error_voids_only_its_match(tmp_path):
    source = Path(TAKE_AWAY.split(":")[1]).read_text()
    (tmp_path / "game.py").write_text(
        source.replace("if not self.stones:", "if not 1 / (self.stones - 4) * self.stones:")
    )
    matches = self_play(f"py:{tmp_path}/game.py:env", deals=20)
    assert {match.reason for match in matches} == {None, "ZeroDivisionError: division by zero"}


def test_hooks_surround_each_seat_of_each_match():
    class Counting(Bot):
        def start(self, match_id, seat):
            events[match_id, seat] = "started"

        async def end(self, match_id, seat, payoff):
            events[match_id, seat] = payoff

    events = {}
    bot = Counting(lambda d: d.legal_moves[events[d.match_id, d.seat] == "started"])
    matches = self_play("kuhn_poker", bot, deals=5)
    assert events == {(m.id, seat): m.returns[seat] for m in matches for seat in (0, 1)}


@pytest.mark.parametrize(
    "reply", [Reply("pass", text="Hm. <say>Hi</say>"), Reply("pass", "<think>Hm.</think>Hi")]
)
def test_a_structured_reply_speaks_without_its_thinking(reply):
    (match,) = self_play("negotiation", Bot(lambda _: reply))
    assert {turn.message for turn in match.turns} == {"Hi"}


def test_a_users_game_may_import_its_neighbours_and_be_searched(tmp_path):
    (tmp_path / "neighbour_of_game.py").write_text("EXTRA = {'perfect_information': True}")
    source = Path(TAKE_AWAY.split(":")[1]).read_text().replace('{"kind"', '{**EXTRA, "kind"')
    (tmp_path / "game.py").write_text(f"from neighbour_of_game import EXTRA\n{source}")
    bot = Bot(lambda d: f"take {d.state.stones % 4 or 1}")
    assert self_play(f"py:{tmp_path}/game.py:env", bot)[0].outcome == "finished"


def test_searching_a_copy_of_the_state_leaves_the_match_alone():
    def meddle(decision):
        decision.state.apply_action(decision.actions[0])
        return decision.rng.choice(decision.legal_moves)

    assert self_play("tic_tac_toe", Bot(meddle), 5) == self_play("tic_tac_toe", deals=5)


class Served:
    concurrency = 2

    def __init__(self, gate=None):
        self.gate = gate

    async def act(self, decisions):
        while self.gate and not self.gate.is_set():
            await asyncio.sleep(0.01)
        return Bot().act(decisions)


def test_async_and_plain_agents_play_the_same_matches():
    fixtures = duel("tic_tac_toe", 20)
    plain = play_in_order(fixtures, {"a": Bot(), "b": Bot()})
    assert play_in_order(fixtures, {"a": Served(), "b": Bot()}) == plain


def test_an_async_agent_that_cancels_itself_voids_its_match():
    class Cancelling:
        async def act(self, decisions):
            raise asyncio.CancelledError

    assert arena.play("kuhn_poker", [Cancelling(), "random"]).outcome == "void"


@pytest.mark.parametrize("look_ahead", [6, 10_000])
def test_a_stalled_server_holds_up_only_its_own_matches(monkeypatch, look_ahead):
    monkeypatch.setattr("arena.engine.match_queues._LOOK_AHEAD", look_ahead)
    gate, order = threading.Event(), []
    rescue = threading.Timer(30, gate.set)
    rescue.start()
    players = {"stalled": Served(gate), "quick": Served(), "local": Bot()}
    tables = [("stalled", "quick"), ("stalled", "local"), ("quick", "local")]
    for ended in play_matches(
        schedule.fixtures("kuhn_poker", tables, range(50), 0), players, in_flight=8
    ):
        order += [match.table for match in ended]
        if len(order) >= 100:
            gate.set()
    rescue.cancel()
    assert (set(order[:100]), len(order)) == ({("quick", "local")}, 300)


def test_a_dead_pools_matches_are_played_again_and_no_reply_is_bought_twice(server, tmp_path):
    class Mortal:
        def __init__(self, rounds):
            self.pool, self.rounds = LocalMatchPool({"bot": Bot()}, Limits(), ReplyLog()), rounds

        def start_round(self, given):
            self.rounds -= 1
            return self.pool.start_round(given) if self.rounds else self.die

        def die(self):
            raise PoolLost("it was its time")

    fixtures = list(schedule.fixtures("tic_tac_toe", [("model", "bot")], range(20), 0))
    model = agents.make(server.spec())
    unbroken = play_in_order(fixtures, {"model": model, "bot": Bot()})
    paid = len(server.requests)
    with RunWriter(tmp_path) as run:
        journal, pools = Journal(run, [], None, None), [Mortal(3), Mortal(-1)]
        ended = play_matches(fixtures, {"model": model}, None, journal, pools=pools)
        matches = [match for matches in ended for match in matches]
    assert pools[0].rounds == 0
    assert sorted((m.id, m.returns) for m in matches) == sorted((m.id, m.returns) for m in unbroken)
    assert len(server.requests) == 2 * paid
    with pytest.raises(Stopped, match="every worker has died"):
        list(play_matches(fixtures, {"model": model}, pools=[Mortal(2)]))
