"""What a page says of a match or a run is what happened."""

import json
import shlex

import pytest

import agents
import arena
from agents import Reply, Usage
from arena.analysis.playback import play_back
from arena.engine.referee import Limits
from arena.engine.runner import play_in_order
from arena.guests.host import Host
from arena.jobs.conditions import Conditions
from arena.records import Fixture
from arena.reports.boards import signed, text_tables
from arena.reports.run_groups import Parent, from_first_parent, group_runs, metric_title
from arena.reports.status import how_to_continue, status
from arena.viewer import replay_page
from arena.viewer.human_match import HumanMatch
from arena.viewer.markup import el
from arena.viewer.place import Place
from games import InputError, info
from tests.arena.test_viewer_pages import scripted_match, store
from tests.mock_server import completion, error, legal_move
from tests.support import Bot, cli, export, play_at_random, self_play


def frame(match, at, viewer=None, part=replay_page.panel):
    place = Place(match, info(match.game), at, viewer)
    analysis = replay_page.Analysis(play_back(match, named=True), None)
    return json.dumps(el("", part(place, analysis)), ensure_ascii=False)


def test_a_status_counts_every_command_and_repeats_the_terminal(tmp_path, server):
    def found():
        with arena.open_run(tmp_path) as run:
            return status(run).state(False), status(run).count(), how_to_continue(run)

    players = [server.spec("concurrency=1"), "random"]
    arena.tournament("tic_tac_toe", players, tmp_path, deals=3, max_tokens=1)
    assert "higher limit" in found()[2]
    arena.tournament("kuhn_poker", players, tmp_path, deals=2)
    assert found()[:2] == ("Stopped", "4 of 10 matches")
    server.respond = lambda _: error(401, "wrong key")
    with pytest.raises(InputError) as refusal:
        arena.tournament("tic_tac_toe", players, tmp_path, deals=3)
    assert found()[2] == str(refusal.value)
    server.respond = legal_move
    arena.tournament("tic_tac_toe", players, tmp_path, deals=3)
    assert found()[:2] == ("Complete", "10 of 10 matches")


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ("history=notes", 'later turns"]], ["pre", {}, ["Block the top row, and then win."'),
        ("history=notes,history_tokens=5", "without their last"),
        ("history=none", None),
    ],
)
def test_notes_are_shown_as_far_as_they_were_carried(options, shown, server):
    def respond(request):
        answer = legal_move(request).body["choices"][0]["message"]["content"]
        return completion(f"<notes>Block the top row, and then win.</notes>{answer}")

    server.respond = respond
    match = arena.play("tic_tac_toe", [server.spec(options), "random"])
    assert shown in frame(match, 0) if shown else "Notes for" not in frame(match, 0)
    last = max(at for at, turn in enumerate(match.turns) if turn.seat == 0)
    assert "Notes for" not in frame(match, last)


@pytest.mark.parametrize(("move", "verb"), [(0, "Writes "), (-1, "Does not send ")])
def test_a_letter_is_not_said_aloud(move, verb):
    pytest.importorskip("diplomacy")
    writer = Bot(lambda decision: Reply(decision.legal_moves[move], "Peace?"))
    (match,) = self_play("diplomacy,years=1", writer, limits=Limits(max_turns=2))
    assert verb in frame(match, 0)


def test_talk_is_shown_as_it_was_heard():
    (match,) = self_play("werewolf", Bot(lambda d: Reply(play_at_random(d), "ab " * 177)))
    by_day = next(at for at, turn in enumerate(match.turns) if turn.move is None)
    assert "Whispers " in frame(match, 0)
    assert f'"Says ", ["q", {{}}, ["{("ab " * 177)[:400]}"]]' in frame(match, by_day)
    assert "cut off 130 more" in frame(match, by_day)
    assert '["?"]' in frame(match, 0, viewer=0, part=replay_page.board)
    assert '["?' not in frame(match, len(match.turns), viewer=0, part=replay_page.board)


def test_a_textarena_box_is_the_movers_latest_text():
    (match,) = self_play("textarena:TicTacToe-v0")
    box = ["pre", {"class": "follow"}, [match.turns[3].observation]]
    assert json.dumps(box, ensure_ascii=False) in frame(match, 3, part=replay_page.board)


def test_a_panels_prompt_says_whose_it_is(server):
    model = server.spec().partition("=")[2]
    match = arena.play("kuhn_poker", [f"panel:vote,members=[{model}],copies=2", "random"])
    assert "Prompt of Member " in frame(match, 0)


def deciding_turns(folder, matches):
    store(folder, matches)
    (found,) = arena.analyse(folder)["games"].values()
    with arena.open_run(folder) as run:
        for each in found["agents"][0]["decided_by"]:
            match = run.match(each["match"])
            yield each["what"], match, match.turns[each["turn"] - 1]


def test_a_loss_opens_at_the_turn_that_caused_it(tmp_path):
    trades = {
        what: (m, t)
        for what, m, t in deciding_turns(tmp_path / "a", self_play("negotiation", deals=150))
    }
    match, turn = trades["A trade that it offered"]
    assert (turn.move.split()[0], match.returns[turn.seat]) == ("offer", -1)
    nights = self_play("werewolf,players=5,talk=false", deals=20)
    moves = {what: turn.move for what, _, turn in deciding_turns(tmp_path / "b", nights)}
    assert moves["A kill at night"].startswith("kill")


def test_chess_blames_the_hung_piece_and_not_the_mate_that_followed(tmp_path):
    moves = ["Nc3", "e6", "Nb5", "a6", "Nd6+", "Bxd6", "f3", "a5", "g4", "Qh4#"]
    store(tmp_path, [scripted_match("chess", moves)])
    (row,) = arena.analyse(tmp_path)["games"]["chess"]["agents"]
    assert (set(row["example_turns"].values()), row["worst"][0]["move"]) == ({5}, "g4")


def test_an_unexplained_loss_opens_where_it_is_first_known_to_be_lost(tmp_path):
    script = iter("4455" + "37" + "2")
    fixture = Fixture(
        "connect_four", 0, 0, ("a", "a"), prefix=tuple(next(script) for _ in range(4))
    )
    store(tmp_path, play_in_order([fixture], {"a": Bot(lambda _: next(script))}))
    (row,) = arena.analyse(tmp_path)["games"]["connect_four"]["agents"]
    assert row["example_turns"] == {"unexplained": 2}


def test_names_and_labels(tmp_path):
    assert list(map(signed, (0, -0.0, 1 / 3, 2, -10, 0.001))) == [
        "0",
        "0",
        "+0.33",
        "+2",
        "-10",
        "0.001",
    ]
    assert (metric_title("kl"), metric_title("return/Merlin")) == ("KL", "Return: Merlin")
    long = {run: {"matches_per_step": n, "checkpoint_every": n} for n, run in enumerate("ab")}
    assert [group.name for group in group_runs(long, 36)] == ["a", "b"]
    curves = {run: {"m": {0: 1.0}} for run in "abc"}
    placed = from_first_parent(curves, {"b": Parent("a", 4), "c": Parent("b", 3)})
    assert [list(own["m"]) for own in placed.values()] == [[0], [4], [7]]
    paid = Bot(lambda d: Reply(d.legal_moves[0], usage=Usage(1, 1)))
    arena.tournament(
        ["kuhn_poker", "pig"], {"paid": paid, "free": "random"}, tmp_path, deals=1, max_turns=9
    )
    shown = str(list(text_tables(arena.leaderboard(tmp_path))))
    assert "none counted" in shown
    assert "It is ordered by Elo" in shown


def test_the_command_that_a_missing_folder_suggests_works(tmp_path):
    suggested = cli("view", tmp_path / "not here").stderr.partition("arena ")[2]
    assert cli(*shlex.split(suggested), "--deals", 1).exit_code == 0


def test_a_person_in_the_terminal_never_forfeits_and_is_stored(tmp_path):
    typed = "two words 2\n" * 3 + "shiny 1\n" * 30
    played = cli("play", "word_clues", "human", "random", "--out", tmp_path, typed=typed)
    (match,) = export(tmp_path)
    assert (played.exit_code, match["outcome"]) == (0, "finished")
    assert len(match["turns"][0]["refused"]) == 3


def test_a_persons_opponent_stops_at_the_budget(tmp_path, server):
    with Host(tmp_path, Conditions(max_tokens=1)) as host:
        match = HumanMatch(host, info("tic_tac_toe"), 1, "You", "m", agents.make(server.spec()))
        match.let_others_play()
        match.play(match.turn_token, match.decision().legal_moves[0], None)
        match.let_others_play()
    assert (len(server.requests), match.decision()) == (1, None)
    assert "the budget is spent" in match.problem
