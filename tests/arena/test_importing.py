import json
import shutil
from random import Random
from unittest.mock import Mock

import pytest

import arena
from arena.reports.status import status
from arena.store import RunWriter
from games import InputError
from tests.support import ROOT, TAKE_AWAY, cli, export

FLAGS = {"players": "White,Black", "result": "Winner", "first_wins": "1,w", "second_wins": "2"}
FLAGS |= {"draw": "tie", "void": ""}
TABLE = "White,Black,Winner\nann,bo,1\nbo,ann,W\nann,cy,2\ncy,bo,tie\nbo,cy,\n"
PGN = """[Event "Club"]
[White "ann"]
[Black "bo \\"b\\""]
[Result "1-0"]

1. e4 {The king's pawn; 0-1 is not meant.} e5 2.Qh5?! (2. Nf3 (2. f4) Nc6) 2... Nbc6 $2
3. Bc4 Nf6?? 4. Qf7 1-0

[White "bo"]
[Black "ann"]

1. e4 e5 2. Nf3 Nf6 3. Be2 Be7 4. 0-0 0-1

[White "bo"] [Black "ann"] [FEN "8/8/8/8/8/1k6/8/1K5R w - - 0 1"] 1. Rh3+ 1/2-1/2
"""


@pytest.fixture
def imported(tmp_path):
    def run(text, name="in.csv", **flags):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        arena.import_matches(tmp_path / name, tmp_path / "run", **flags)
        return tmp_path / "run"

    return run


def results(run):
    return [(*match["seats"], *match["returns"]) for match in export(run)]


def assert_same_after_a_round_trip(source, imported, **flags):
    text, board = cli("export", source).stdout, arena.leaderboard(source)
    again = imported(text, "export.txt", **flags)
    assert cli("export", again).stdout == text
    assert {k: v for k, v in arena.leaderboard(again).items() if k != "notes"} == {
        k: v for k, v in board.items() if k != "notes"
    }
    return again


def test_a_tournament_comes_back_whole(tmp_path, server, imported):
    model, source = server.spec("price_in=1,price_out=2"), tmp_path / "source"
    arena.tournament(["kuhn_poker"], ["z=random", model], source, deals=6)
    arena.tournament(["tic_tac_toe", "avalon"], ["a=random", model, "z=random"], source, deals=2)
    analysis = arena.analyse(source)
    assert arena.analyse(assert_same_after_a_round_trip(source, imported)) == analysis


def test_a_users_game_comes_back_without_running_unless_trusted(tmp_path, imported):
    arena.tournament(TAKE_AWAY, ["a=random", "b=random"], tmp_path / "source", deals=6)
    with arena.open_run(imported(cli("export", tmp_path / "source").stdout)) as run:
        assert run.games()[TAKE_AWAY].version == "imported"
    assert_same_after_a_round_trip(tmp_path / "source", imported, trust=[TAKE_AWAY])


@pytest.mark.parametrize("name", ["training", "stopped-evolution", "stopped-tournament"])
def test_released_runs_come_back_whole(name, imported):
    assert_same_after_a_round_trip(ROOT / "tests/stored/format-1" / name, imported)


def test_an_export_that_lacks_a_prefix_is_refused(imported):
    with pytest.raises(InputError, match="export the run again"):
        imported((ROOT / "tests/stored/format-1/stopped-evolution.jsonl").read_text())


def test_a_table_is_rated_and_survives_its_export(tmp_path, imported):
    run = imported(TABLE + TABLE.partition("\n")[2] * 5, **FLAGS)
    assert results(run)[:5] == [
        ("ann", "bo", 1, -1), ("bo", "ann", 1, -1), ("ann", "cy", -1, 1), ("cy", "bo", 0, 0),
        ("bo", "cy"),
    ]  # fmt: skip
    rows = {row["agent"]: row for row in arena.leaderboard(run)["games"]["imported"]}
    assert (rows["cy"]["matches"], rows["cy"]["mean_return"]) == (12, 0.5)
    assert arena.report(run, out=tmp_path / "report").page.exists()
    assert_same_after_a_round_trip(run.rename(tmp_path / "first"), imported)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        "sep=;\n" + TABLE.replace(",", ";") + ";;\n",
        TABLE.replace(",", "\t").replace("White", " white "),
        TABLE.replace(",", ", ").replace("ann,", "ann\u00a0,"),
        json.dumps([dict(zip(["White", "Black", "Winner"], row.split(","), strict=True))
                    for row in TABLE.split()[1:]]),
    ],
)  # fmt: skip
def test_a_table_as_people_save_it(text, imported):
    assert results(imported(text, **FLAGS)) == results(imported(TABLE, **FLAGS))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE + "ann,bo,forfeit\n", "line 7: the result 'forfeit' is none of those given"),
        (TABLE + "ann,,1\n", "line 7: a player's name"),
        (TABLE + "ann,bo, jr,1\n", "line 7: it has more cells"),
        (TABLE.replace("Winner", "Won"), "column 'winner'"),
        (TABLE.partition("\n")[2], "no header"),
        ("White,Black,Winner\n", "has no matches"),
    ],
)
def test_a_bad_table_leaves_nothing_behind(text, cause, imported, tmp_path):
    with pytest.raises(InputError, match=cause):
        imported(text, **FLAGS)
    assert not (tmp_path / "run").exists()


def test_two_files_are_never_taken_for_copies(imported, tmp_path):
    first = imported(TABLE, **FLAGS).rename(tmp_path / "first")
    second = imported(TABLE.replace("ann,bo,1", "ann,bo,2"), **FLAGS)
    assert sum(r["matches"] for r in arena.leaderboard(first, second)["games"]["imported"]) == 16
    with pytest.raises(InputError, match="digest"):
        arena.import_matches(tmp_path / "in.csv", first, **FLAGS)


def test_scores_by_name(imported):
    records = [{"game": "chess", "a": 0.75, "b": 0.25}, {"game": "hive", "b": 1, "a": 0}]
    run = imported(json.dumps(records), game_column="game")
    assert results(run) == [("a", "b", 0.5, -0.5), ("b", "a", 1, -1)]
    assert list(arena.leaderboard(run)["games"]) == ["chess (results only)", "hive"]
    with pytest.raises(InputError, match=r"match 1: .* add up to 1"):
        imported(json.dumps([{"a": 3, "b": 1}]))


def test_moves_replay_and_get_prices(imported):
    squares = ["1,1", "2,1", "2,1", "1,2", "2,2", "1,3"]
    rows = "".join(f"7,ann,bo,1,{square}\n" for square in squares)
    flags = FLAGS | {"game": "tic-tac-toe"}
    run = imported("id,White,Black,Winner,r,c\n" + rows, moves="r,c", match="id", **flags)
    (match,) = export(run)
    assert [turn["move"] for turn in match["turns"]] == ["a1", "a2", "b1", "b2", "c1"]
    assert [len(turn["refused"]) for turn in match["turns"]] == [0, 0, 1, 0, 0]
    _, loser = arena.analyse(run)["games"]["tic_tac_toe"]["agents"]
    assert (loser["losses"]["bad_moves"], loser["worst"][0]["move"]) == (1, "a2")
    with pytest.raises(InputError, match="give another result"):
        imported("White,Black,Winner,m\nann,bo,2,a1 a2 b1 b2 c1\n", moves="m", **flags)


def test_pgn(imported):
    mate, resigned, set_up = export(run := imported(PGN, "club.txt"))
    assert [turn["move"] for turn in mate["turns"]][3:] == ["Nc6", "Bc4", "Nf6", "Qxf7#"]
    assert (mate["seats"], mate["returns"]) == (['bo "b"', "ann"], [-1, 1])
    assert (resigned["turns"][-1]["move"], resigned["returns"]) == ("O-O", [1, -1])
    assert (set_up["game"], set_up["returns"]) == ("chess (results only)", [0, 0])
    priced = {row["agent"]: row for row in arena.analyse(run)["games"]["chess"]["agents"]}
    assert priced['bo "b"']["worst"][0]["move"] == "Nf6"
    for old, new, cause in [("Be2", "Be3", "game 2: move 5"), ("Qf7 1-0", "Qf7", "game 1: its")]:
        with pytest.raises(InputError, match=cause):
            imported(PGN.replace(old, new), "club.pgn")


def test_people_may_play_on_after_a_repetition(imported):
    moves = "Nf3 Nf6 Ng1 Ng8 " * 3
    (match,) = export(imported(f'[White "a"] [Black "b"] {moves} e4 1-0', "a.pgn"))
    assert (len(match["turns"]), match["returns"]) == (8, [-1, 1])
    assert "5 more moves" in match["reason"]


def test_a_stopped_import_says_so_and_continues(imported, tmp_path, monkeypatch):
    rng = Random(0)
    text = TABLE + "".join(f"ann,bo,{rng.choice('12')}\n" for _ in range(30))
    whole = results(imported(text, **FLAGS))
    with monkeypatch.context() as patch:
        patch.setattr("arena.importing.storing._AT_ONCE", 9)
        patch.setattr(RunWriter, "add_spending", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            imported(text, **FLAGS)
    with arena.open_run(tmp_path / "run") as run:
        assert (status(run).count(), status(run).complete) == ("10 of 35 matches", False)
    assert "not finished" in " ".join(arena.leaderboard(tmp_path / "run")["notes"])
    arena.import_matches(tmp_path / "in.csv", tmp_path / "run", **FLAGS)
    assert results(tmp_path / "run") == whole


def test_numbers_with_a_point_keep_all_their_digits(imported):
    text = json.dumps([{"White": 1503421.0, "Black": 1503422.0, "Winner": 1.0}])
    assert results(imported(text, "in.json", **FLAGS)) == [("1503421", "1503422", 1, -1)]
