"""What the viewer says of runs, standings and losses, in a real browser."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import arena
import games
from agents import Reply, Usage
from arena.engine.runner import play_in_order
from arena.records import Fixture
from arena.store import RunWriter
from tests.arena.browser import choose, first_match, see, settle, visit
from tests.mock_server import MockServer
from tests.prompted_model import obedient
from tests.support import ROOT, Bot, self_play

LONG = "a-model-with-a-very-long-name-selfplay-step-"
CLAUDE = "openai:anthropic/claude-sonnet-4.5"
HUNG_QUEEN = ["e4", "Nh6", "d4", "Ng4", "Qxg4", "e6", "Nc3", "Qg5"]


def paying(cost):
    return Bot(lambda decision: Reply(decision.legal_moves[-1], usage=Usage(100, 10, cost)))


def answer(request):
    """Plays from the text, also where a picture comes with it."""
    *earlier, asked = request["messages"]
    if isinstance(asked["content"], list):
        asked = asked | {"content": asked["content"][-1]["text"]}
    return obedient(request | {"messages": [*earlier, asked]})


def scripted_match(game, moves):
    """These moves, and then a forfeit."""
    script = iter(moves)
    agent = Bot(lambda _: next(script, "no move"))
    return play_in_order([Fixture(game, 0, 0, ("a", "a"))], {"a": agent})[0]


def store(folder, matches):
    with RunWriter(folder) as run:
        run.add_agent("a", {})
        for game in dict.fromkeys(match.game for match in matches):
            run.add_game(games.info(game))
        run.add_matches(matches)


def store_curves(folder, seed, rate, steps=3, **more):
    with RunWriter(folder) as run:
        run.save_settings(
            {"command": "train", "steps": 3, "seed": seed, "learning_rate": rate} | more
        )
        for step in range(1, steps + 1):
            run.add_metrics(step, {"exploitability": (1 + seed) / step, "entropy": 0.001})


@pytest.fixture(scope="module")
def runs(browser, tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    players = {f"{LONG}100": paying(0.001), f"{LONG}200": paying(None)}
    players |= {"mute": Bot(lambda _: "no move"), "broken": Bot(lambda _: 1 / 0)}
    arena.tournament(["kuhn_poker", "tiny_hanabi", "stag_hunt"], players, root / "league", deals=5)
    players = {"a": paying(0.001), "b": "random"}
    arena.tournament("kuhn_poker", players, root / "stopped", deals=400, max_tokens=1)
    players = {"a": "scripted", "b": "random"}
    talking = ["negotiation", "avalon,talk=false", "werewolf,players=5,talk=false"]
    arena.tournament(talking, players, root / "talk", deals=2)
    tactics = [scripted_match("chess", HUNG_QUEEN), scripted_match("connect_four", "121215")]
    store(root / "tactics", tactics)
    parent = self_play("kuhn_poker")[0]
    branches = play_in_order([replace(parent.branch(1, 1))], {"a": Bot()})
    store(root / "tree", [parent, *branches])
    for name, seed, rate in [("seed-0", 0, 0.1), ("seed-1", 1, 0.1), ("faster", 0, 0.2)]:
        store_curves(root / name, seed, rate)
    arena.tournament(
        "kuhn_poker", {CLAUDE: "random", "openai:b": "random"}, root / "named", deals=13
    )
    store_curves(root / "strategy", 0, 0.3)
    with RunWriter(root / "strategy") as run:
        mixes = {text: {"fold": 0.26, "call": 0.74} for text in games.equilibrium("kuhn_poker")}
        run.add_artefact("strategy/kuhn_poker", 1, mixes)
    weak = f"py:{ROOT}/examples/weak_bots.py:FirstListed"
    arena.diagnose("kuhn_poker", weak, root / "diagnosis", deals=10)
    with MockServer(answer) as server:
        model = f"openai:m,base_url=http://127.0.0.1:{server.server_port}/v1"
        players = {name: f"{model},history={name}" for name in ("chat", "notes")}
        players |= {"seeing": f"{model},images=true"}
        players |= {"panel": f"panel:debate,members=[{model}],copies=2"}
        arena.tournament("tic_tac_toe", players, root / "prompts", deals=1)
    return root


def replay(page, runs, run, turn=None, **filters):
    """Opens a turn of the first match that fits, or else its end."""
    match = first_match(runs / run, **filters)
    visit(page, "replay", run=run, match=match.id, turn=turn or len(match.turns) + 1)


def row(page, *texts):
    found = page.get_by_role("row")
    for text in texts:
        found = found.filter(has_text=text)
    return found.first


def test_a_run_says_what_it_is_and_how_far_it_came(page):
    visit(page, "settings", run="stopped")
    expect(page.locator(".status")).to_contain_text(re.compile(r"Stopped.* of 800 matches"))
    expect(row(page, "max_tokens")).to_have_text(re.compile(r"max_tokens\s*1"))
    visit(page, "training", run="seed-0", compare="faster")
    expect(page.locator(".status")).to_contain_text("Complete")
    expect(row(page, "learning_rate=0.1")).to_contain_text("learning_rate=0.2")
    see(page, "the policy has collapsed")
    page.get_by_text("Add the runs that differ only in seed (1)").click()
    see(page, "with their range as a band")
    settle(page)
    page.get_by_role("combobox", name="Overlay other runs").click()
    expect(page.get_by_role("option", name="league")).to_have_count(0)


def test_standings_begin_with_all_games_and_count_all_spending(page):
    visit(page, "", run="league")
    expect(row(page, "step-100", "tokens")).to_contain_text(re.compile(r"0\.1600.*0\.0150"))
    expect(row(page, "step-200", "tokens")).to_contain_text("no price")
    page.get_by_role("link", name="stag_hunt").click()
    see(page, "By partner")
    choose(page, "Game", "kuhn_poker")
    see(page, "Head to head")
    expect(row(page, "broken")).to_be_visible()
    see(page, "Without prices, and so shown only by tokens")
    page.get_by_text("What the columns mean").first.click()
    expect(page.locator("dt", has_text="TrueSkill").first).to_be_visible()


def test_a_pairing_leads_to_the_other_agents_forfeits(page):
    visit(page, "", run="league", game="kuhn_poker")
    page.locator(".matrix").first.get_by_role("link", name="1.00").first.click()
    see(page, "10 matches.")
    choose(page, "Failure", "forfeit")
    expect(page).to_have_url(re.compile("failure=forfeit"))
    settle(page)
    see(page, "10 matches.")
    visit(page, "matches", run="league", game="tiny_hanabi", result="drawn")
    see(page, "No match fits")
    visit(page, "matches", run="league", game="tiny_hanabi", page=99)
    see(page, "There is no page 99, so this is the last one.")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_narrow_window_has_room_for_filters_and_curves(page, theme):
    page.set_viewport_size({"width": 800, "height": 900})
    page.emulate_media(color_scheme=theme)
    visit(page, "matches", run="league")
    expect(page.get_by_role("combobox", name="Failure")).to_be_visible()
    assert min(box.bounding_box()["width"] for box in page.locator(".stSelectbox").all()) > 150
    visit(page, "training", run="seed-0")
    chart = page.get_by_test_id("stVegaLiteChart").first
    expect(chart).to_be_visible()
    assert chart.bounding_box()["width"] > 450


def test_short_tactics_are_blunders_however_the_match_stands(page, runs):
    replay(page, runs, "tactics", len(HUNG_QUEEN), game="chess")
    expect(page.locator(".verdict")).to_contain_text("Blunder")
    replay(page, runs, "tactics", 6, game="connect_four")
    see(page, "It lets the opponent win at once. Better: 1")
    replay(page, runs, "tactics", game="connect_four")
    see(page, "The offender gets the game's lowest return, -1")


def test_losses_in_games_of_talk_lead_to_what_decided_them(page, runs):
    visit(page, "losses", run="talk", game="negotiation")
    row(page, "A trade that it offered").get_by_role("link", name="Replay").click()
    see(page, "Plays offer")
    page.get_by_text("Result", exact=True).click()
    expect(page.locator(".deciding")).to_contain_text(re.compile(r"gave \d .* Gains: Player 1"))
    replay(page, runs, "talk", game="avalon,talk=false")
    expect(page.locator(".story")).to_contain_text("Quest 1's team was approved")
    replay(page, runs, "talk", game="werewolf,players=5,talk=false")
    expect(page.locator(".deciding")).to_have_count(1)


def test_void_matches_are_counted_and_explained(page):
    visit(page, "losses", run="league", game="kuhn_poker")
    see(page, "left out: 25, where broken failed in 25")
    page.get_by_role("link", name="The void matches").click()
    see(page, "25 matches.")
    page.locator("a.id").first.click()
    page.get_by_text("Result", exact=True).click()
    see(page, "It is not rated")


def test_a_replay_shows_chats_notes_pictures_and_panels(page, runs):
    shown = {
        "chat": re.compile(r"Chat history: \d earlier messages"),
        "notes": "Notes for its later turns",
        "seeing": "Picture sent",
        "panel": "Round 2, Member 2",
    }
    for agent, text in shown.items():
        seat = first_match(runs / "prompts", agent=agent).seats.index(agent)
        replay(page, runs, "prompts", 3 + seat, agent=agent)
        see(page, text)


def test_a_branch_links_to_its_parent_and_a_diagnosis_has_its_findings(page, runs):
    replay(page, runs, "tree")
    page.get_by_text("Branches of this match: 1").click()
    page.locator("a.id").first.click()
    see(page, "A branch from turn 2 of match")
    visit(page, "diagnosis", run="diagnosis")
    see(page, "It favours the first listed move.")


def test_a_band_ends_where_a_seed_ends_and_a_child_goes_on_from_its_parent(page, runs):
    store_curves(runs / "seed-2", 2, 0.1, steps=2)
    visit(page, "training", run="seed-0", compare="seed-2")
    see(page, "seed-2 has only reached step 2 of the 3")
    store_curves(runs / "child", 0, 0.2, model=f"{runs}/faster/checkpoints/step-2")
    visit(page, "training", run="child")
    page.get_by_role("link", name="Draw both").click()
    see(page, "child began from step 2 of faster. Its steps are counted on")
    expect(page.get_by_role("columnheader")).to_have_text(["", "child", "faster"])
    settle(page)
    box = page.get_by_role("combobox", name="Overlay other runs")
    box.fill("see")
    with RunWriter(runs / "child") as run:
        run.add_metrics(2, {"kl": 0.1, "invalid rate": 1.0})
    see(page, "child: at step 2")
    expect(box).to_have_value("see")


def test_the_status_says_what_the_terminal_said(page):
    visit(page, "settings", run="stopped")
    expect(page.locator(".status")).to_contain_text("Run again with a higher limit")


def test_steps_count_from_the_view_that_is_shown(page, runs):
    match = first_match(runs / "talk", game="werewolf,players=5,talk=false")
    turns = [[n for n, turn in enumerate(match.turns) if turn.seat == seat] for seat in range(5)]
    busy, quiet = (pick(range(5), key=lambda seat: len(turns[seat])) for pick in (max, min))
    assert turns[busy][0] == 0 < turns[busy][1] < turns[quiet][0] + 5
    visit(page, "replay", run="talk", match=match.id, seat=busy + 1, frame=len(turns[busy]))
    page.get_by_title(f"As Player {quiet + 1} saw it").click()
    see(page, "Another seat's turn")
    page.get_by_role("button", name="Back").click()
    earlier = sum(turn < turns[busy][-1] for turn in turns[quiet])
    see(page, f"Player {quiet + 1}'s turn {earlier}" if earlier else "The deal")


def test_names_can_be_read_and_searched_and_back_finds_the_row(page):
    visit(page, "", run="talk", game="avalon,talk=false")
    see(page, "Merlin (good)")
    visit(page, "matches", run="named")
    expect(page.locator("td .name", has_text=CLAUDE).first).to_be_visible()
    settle(page)
    page.get_by_role("combobox", name="Agent", exact=False).first.fill("claude")
    expect(page.get_by_role("option", name=CLAUDE)).to_be_visible()
    page.keyboard.press("Escape")
    page.locator("a.id").last.click()
    see(page, "Turn 1 of")
    page.go_back()
    expect(page.locator("a.id").last).to_be_in_viewport()


def test_a_phone_cuts_no_label_and_wraps_no_board(page):
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, "losses", run="tactics", game="connect_four")
    board = page.locator("td pre").first
    height = board.evaluate("pre => pre.scrollHeight")
    assert height == board.evaluate(
        "pre => { pre.style.whiteSpace = 'pre'; return pre.scrollHeight }"
    )
    visit(page, "training", run="strategy")
    expect(page.locator(".in-words", has_text="fold 26%").first).to_be_visible()
    assert page.locator(".bar span").evaluate_all("""spans => spans.every(span => {
        const [own, box] = [span, span.parentElement].map(each => each.getBoundingClientRect());
        return own.right <= box.right + 1 || own.top >= box.bottom - 1;
    })""")
