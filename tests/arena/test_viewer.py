"""The viewer, in a real browser."""

import re
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import arena
import games
import selfplay
from agents import Reply, Usage
from arena.engine.referee import Limits
from arena.store import RunWriter
from arena.viewer.markup import short_labels
from tests.arena.browser import choose, first_match, see, serving, settle, visit
from tests.support import KUHN, Bot, cli, free_port, self_play

HOSTILE = "<img src=/leak1> ![a](/leak2) **bold** :red[x]"
_PAGES = ("", "matches", "replay", "losses", "training")


def thinker(decision):
    """Takes the first move, at its second attempt."""
    answer = f"<answer>{decision.legal_moves[0]}</answer>" if decision.refused else "Hmm."
    return Reply(
        text=answer,
        reasoning=f"Thoughts of seat {decision.seat}",
        prompt=f"Sent: {decision.text}",
        usage=Usage(100, 7, 0.01, 0.25),
    )


def hostile(decision):
    text = f"{HOSTILE}\x1b\ud800{'x' * 1_000_000}<answer>{decision.legal_moves[0]}</answer>"
    return Reply(text=text, message=HOSTILE, reasoning=HOSTILE, usage=Usage(1, 1))


def write_evolution(folder):
    with RunWriter(folder) as run:
        run.save_settings({"command": "evolve"})
        source = next(run.summaries()).id
        for step, text in enumerate(["Take the centre.", HOSTILE], start=1):
            scores = dict.fromkeys(["score", "mu", "sigma", "mean_return"], 0.5)
            ancestry = {"origin": "memory", "parents": [HOSTILE], "insights": [text]}
            prompt = {"name": f"g{step}-1", "text": f"Prompt: {text}", **ancestry, **scores}
            memory = [{"text": text, "matches": [source, "f" * 16]}]
            run.add_artefact(
                "generation", step, {"prompts": [prompt], "memory": memory, "skipped": 1}
            )
            run.add_metrics(step, {f"{HOSTILE}/{HOSTILE}": step})
        means = {"deals": 9, "start": 0.0, "evolved": 0.25, "interval": [0.1, 0.4]}
        run.add_artefact("comparison", 3, {"context": HOSTILE, **means})


@pytest.fixture(scope="module")
def runs(browser, tiny_model, tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    sizes = {"steps": 2, "matches_per_step": 32, "evaluation_deals": 5, "checkpoint_every": 1}
    selfplay.train(KUHN, root / "trained", model=tiny_model, **sizes)
    with RunWriter(root / "trained") as run:
        run.save_settings({"taught_by": ["the solver nash", HOSTILE]})
    players = {"thinker": Bot(thinker), "minimax": "minimax", "random": "random"}
    arena.tournament("tic_tac_toe", players, root / "league", deals=6)
    arena.tournament("kuhn_poker", {"a": Bot(thinker), "b": Bot(thinker)}, root / "poker", deals=2)
    players = {HOSTILE: Bot(hostile), "bell\x07\n": "random"}
    arena.tournament(["tic_tac_toe", "negotiation,turns=2"], players, root / "![b](leak3)", deals=1)
    write_evolution(root / "![b](leak3)")
    with RunWriter(root / "boards") as run:
        run.add_agent("a", {})
        for game in games.names():
            run.add_game(games.info(game))
            run.add_matches(self_play(game, limits=Limits(max_turns=30)))
    return root


def files(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}


def test_from_the_leaderboard_to_a_blunder_in_a_read_only_run(page, runs):
    folder = runs / "league"
    for path in (folder, *folder.iterdir()):
        path.chmod(path.stat().st_mode & ~0o222)
    before = files(folder)
    visit(page, "", run="league")
    expect(page.get_by_role("row").nth(1)).to_contain_text(re.compile(r"minimax24\+0\.\d+ \["))
    expect(page.get_by_role("columnheader", name="X", exact=True)).to_be_visible()
    see(page, "Cost a rated match")
    page.locator("a[href*='agent=thinker&other=minimax']").click()
    see(page, "12 matches")
    choose(page, "Agent's result", "won")
    see(page, "No match fits.")
    page.go_back()
    choose(page, re.compile("Failure$"), "refused reply")
    expect(page).to_have_url(re.compile("other=minimax.*failure=refused"))
    page.locator("a.id").first.click()
    see(page, "Turn 1 of")
    page.get_by_role("link", name="Why it lost").click()
    expect(page.get_by_role("row", name=re.compile(r"^minimax \d+ 0 \(0.0% of"))).to_be_visible()
    page.get_by_test_id("stMain").get_by_role("link", name="Replay").first.click()
    see(page, re.compile(r"Blunder: it costs [12]\.00\. Better: [a-c][1-3]"))
    expect(page.locator(".chip.current")).to_contain_text("better:")
    expect(page.locator(".square.better")).to_have_count(1)
    assert files(folder) == before
    folder.chmod(0o755)


def test_a_link_opens_a_turn_and_keys_step_from_it(page, runs):
    match = first_match(runs / "league", ("thinker", "minimax"))
    last = len(match.turns)
    visit(page, "replay", run="league", match=match.id[:8], turn=3)
    see(page, f"Turn 3 of {last}")
    for text in ("Attempt 1 was refused", "Hmm.", "Tokens in200", "Tokens out14", "Time0.50 s"):
        see(page, text)
    assert page.locator(".panel > pre").all_text_contents() == [
        "Thoughts of seat 0",
        match.turns[2].reply.text,
        match.turns[2].prompt,
    ]
    page.keyboard.press("ArrowRight")
    see(page, f"Turn 4 of {last}")
    expect(page.get_by_role("columnheader", name="Probability")).to_be_visible()
    expect(page.locator(".square:not(.coming) .piece")).to_have_count(3)
    expect(page).to_have_url(re.compile(f"match={match.id}&turn=4"))
    page.keyboard.press("ArrowLeft")
    see(page, f"Turn 3 of {last}")
    page.get_by_role("slider").click(position={"x": 1, "y": 5})
    see(page, f"Turn 1 of {last}")
    for _ in range(3):  # At once, and with the focus on the slider, which must not step as well.
        page.keyboard.press("ArrowRight")
    see(page, f"Turn 4 of {last}")
    page.get_by_title(f"Turn {last - 1}").click()
    see(page, f"Turn {last - 1} of {last}")
    page.get_by_text("Autoplay").click()
    see(page, "Result: finished")
    page.get_by_role("link", name="Same deal from the other seat").click()
    expect(page).to_have_url(re.compile(first_match(runs / "league", ("minimax", "thinker")).id))
    see(page, "Turn 1 of")


def test_a_seats_view_hides_the_other_card_and_thoughts(page):
    visit(page, "replay", run="poker")
    see(page, "Thoughts of seat 0")
    expect(page.locator(".card:not(.back)")).to_have_count(2)
    expect(page.locator(".heading .gain")).to_have_count(1)
    page.get_by_title("As Player 2 saw it").click()
    expect(page.locator(".heading .gain")).to_have_count(0)
    expect(page.locator(".card.back")).to_have_count(1)
    expect(page.get_by_text("Thoughts of seat 0")).to_have_count(0)
    page.get_by_role("button", name="Next").click()
    see(page, "Thoughts of seat 1")
    expect(page).to_have_url(re.compile("seat=2&frame=2$"))
    expect(page.get_by_text("Reward")).to_have_count(0)
    page.get_by_role("link", name="Same deal from the other seat").click()
    expect(page.locator(".chip.current")).to_have_text("The deal")
    expect(page.locator(".card.back")).to_have_count(1)
    page.keyboard.press("ArrowRight")
    see(page, "Player 2's turn 1")
    page.get_by_role("link", name="The whole truth").click()
    see(page, "Turn 2 of 2")
    see(page, "Reward")
    page.keyboard.press("ArrowLeft")
    see(page, "Turn 1 of 2")


def test_every_built_in_game_is_drawn(page, runs):
    for game in games.names():
        match = first_match(runs / "boards", game=game)
        visit(page, "replay", run="boards", match=match.id, turn=len(match.turns))
        expect(page.locator(f"[data-game={game}] :is(.felt, .grid, .map)")).to_be_visible()


def test_training_shows_curves_strategies_and_advantages(page, runs):
    with arena.open_run(runs / "trained") as run:
        strategies = run.artefacts("strategy/kuhn_poker")
        match, (advantage, *_) = next(iter(run.artefacts("advantages")[2].items()))
    visit(page, "training", run="trained")
    expect(page.get_by_text("Exploitability", exact=True)).to_be_visible()
    see(page, "Checkpoint rating")
    situation = "Your opponent bet. Your card: King."
    row = page.get_by_role("row").filter(has=page.get_by_text(situation, exact=True))
    for step in (2, 1):
        see(page, f"Learned by step {step}")
        learned = f"call {strategies[step][situation]['call']:.0%}"
        expect(row.get_by_role("cell").nth(1).get_by_title(learned)).to_be_attached()
        expect(row.get_by_role("cell").nth(2).get_by_title("call 100%")).to_be_visible()
        page.get_by_role("slider").press("ArrowLeft")
    visit(page, "replay", run="trained", match=match)
    see(page, f"Advantage{advantage:+z.3f}")


def test_pages_follow_a_run_while_it_is_written(page, runs):
    matches = self_play("kuhn_poker", deals=3)
    with RunWriter(runs / "live") as run:
        run.add_game(games.info("kuhn_poker"))
        run.add_agent("a", {})
        visit(page, "", run="live")
        see(page, "No match is rated yet.")
        run.add_matches(matches)
        expect(page.get_by_role("cell", name="3", exact=True)).to_be_visible()
        run.add_metrics(1, {"exploitability": 0.5})
        visit(page, "training", run="trained")
        choose(page, "Overlay other runs", "live")
        expect(page.get_by_test_id("stVegaLiteChart").get_by_text("live").first).to_be_attached()
        page.get_by_text("More curves").click()
        expect(page.get_by_text("Entropy", exact=True)).to_be_attached()
        run.add_metrics(2, {"novelty": 0.5})
        expect(page.get_by_text("Novelty", exact=True)).to_be_attached()


def test_hostile_text_stays_text_on_every_page(page, runs):
    run = "![b](leak3)"
    visit(page, "", run=run)
    see(page, "covers tic_tac_toe; negotiation,turns=2.")
    page.get_by_role("link", name="tic_tac_toe").click()
    expect(page.get_by_role("link").get_by_title(HOSTILE)).to_be_visible()
    see(page, "bell\\x07")
    page.locator(".mark-symbol path").first.hover(force=True)
    expect(page.locator("#vg-tooltip-element")).to_contain_text(re.compile("bell|red"))
    page.get_by_role("link", name="Matches").click()
    choose(page, re.compile("Agent$"), short_labels((HOSTILE, "bell\x07\n"), 44)[HOSTILE])
    see(page, "4 matches")
    page.get_by_role("link", name="Why it lost").click()
    expect(page.get_by_role("cell").get_by_title(HOSTILE).first).to_be_visible()
    page.get_by_role("link", name="Training").click()
    see(page, f"Prompt: {HOSTILE}")
    see(page, "Dropped: Take the centre.")
    see(page, "+0.250 [+0.100, +0.400]")
    page.get_by_role("slider").press("ArrowLeft")
    see(page, "Prompt: Take the centre.")
    page.locator(".memory a").click()
    see(page, f"{HOSTILE}\\x1b\\ud800xxx")
    see(page, re.compile(r"x\n\[960,\d+ characters left out\]\nx+<answer>a1</answer>"))
    visit(page, "replay", run=run, match=first_match(runs / run, game="negotiation,turns=2").id)
    heard = "‹img src=/leak1› !(a)(/leak2) **bold** :red(x)"  # noqa: RUF001
    expect(page.locator("q")).to_have_text(heard)
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".bubble")).to_contain_text("**bold**")
    expect(page.get_by_test_id("stMain").locator("img, strong")).to_have_count(0)


def test_a_link_that_is_followed_before_the_last_page_is_drawn_still_leads_there(page):
    visit(page, "matches", run="league")
    see(page, "36 matches")
    settle(page)
    for early, link, shown in [
        ("run=league&agent=thinker", "run=league&agent=minimax&other=random", "12 matches"),
        ("run=poker", "run=trained&page=-1", "Its page is -1"),
    ]:
        page.evaluate(
            """queries => queries.forEach(query => {
                history.pushState({}, "", `?${query}`);
                dispatchEvent(new PopStateEvent("popstate"));
                for (const until = Date.now() + 600; Date.now() < until; );  // It draws nothing.
            })""",
            [early, link],
        )
        see(page, shown)
        settle(page)
        assert page.url.endswith(link)


def test_bad_links_and_odd_matches_give_messages(page, runs):
    for path, query, message in [
        ("replay", {"run": "../league"}, "There is no run ../league here."),
        ("replay", {"match": HOSTILE}, "no match has the id"),
        ("replay", {"turn": "99"}, "Its turn is 99"),
        ("replay", {"seat": "²"}, "Its seat is ²"),
        ("matches", {"result": HOSTILE}, f"no result {HOSTILE}"),
        ("matches", {"page": "-1"}, "Its page is -1"),
        ("losses", {"game": "py:x.py:env"}, "no game py:x.py:env"),
        ("training", {"run": "trained", "compare": "/etc"}, "no other run /etc"),
    ]:
        visit(page, path, **{"run": "league", **query})
        see(page, message)
    (match,), marker = self_play("kuhn_poker"), runs / "ran"
    (runs / "game.py").write_text(f"open({str(marker)!r}, 'w')")
    foreign = replace(match, game=f"py:{runs}/game.py:env")
    empty = replace(match, turns=(), returns=(), outcome="void", reason="It broke.")
    with RunWriter(runs / "odd") as run:
        run.add_agent("a", {})
        for stored in (foreign, empty):
            run.add_game(replace(games.info("kuhn_poker"), spec=stored.game))
            run.add_matches([stored])
    visit(page, "replay", run="odd", match=empty.id)
    see(page, "This match has no moves.")
    see(page, "It broke.")
    visit(page, "replay", run="odd", match=foreign.id)
    expect(page.locator(".board pre")).to_have_text(match.turns[0].observation)
    visit(page, "losses", run="odd")
    see(page, "No solver or search prices this game")
    assert not marker.exists()


@pytest.mark.parametrize("damage", ["file", "records"])
def test_a_damaged_run_gives_a_message(page, runs, damage):
    database = shutil.copytree(runs / "poker", runs / damage) / "run.db"
    if damage == "file":
        database.write_bytes(database.read_bytes()[:5000])
    else:
        with closing(sqlite3.connect(database)) as broken, broken:
            broken.execute("UPDATE matches SET effort = '[[1], 2'")
            broken.execute("UPDATE settings SET value = '{'")
    for path in _PAGES:
        visit(page, "play")
        see(page, "New match")
        visit(page, path, run=damage)
        see(page, "This cannot be shown.")


def test_a_person_plays_on_the_board_and_cannot_beat_minimax(page):
    visit(page, "play", game="py:x.py:env", opponent="openai:x,base_url=http://127.0.0.1:9")
    expect(page.get_by_role("combobox", name="Game")).to_have_value("kuhn_poker")
    choose(page, "Game", "tic_tac_toe")
    see(page, "Tic-tac-toe. X and O")
    page.get_by_role("button", name="New match").click()
    ending, empty = page.get_by_text("The match is over"), page.locator(".square[data-move]")
    for free in (9, 7, 5, 3, 1):
        expect(ending.or_(empty.nth(free - 1))).to_be_visible()
        if ending.is_visible():
            break
        settle(page)
        empty.first.click()
        expect(empty).not_to_have_count(free)
    expect(ending).to_contain_text(re.compile(r"Your return: (-1|0)"))


def test_a_person_plays_a_checkpoint_and_is_sent_only_their_own_card(page):
    received = []
    page.on("websocket", lambda socket: socket.on("framereceived", received.append))
    visit(page, "play")
    choose(page, "Other seats", "trained: final")
    choose(page, "Your seat", "Player 2")
    page.get_by_role("button", name="New match").click()
    expect(page.locator(".card.back")).to_have_count(1, timeout=120_000)
    own = page.locator(".card small").inner_text()
    sent = b"".join(received)
    assert [card for card in ("Jack", "Queen", "King") if f'\\"{card}\\"'.encode() in sent] == [own]
    page.get_by_role("button", name=re.compile("^(call|bet)$")).click()
    see(page, "The match is over")


def test_chess_plays_only_the_move_that_was_chosen_and_outlives_a_reload(page):
    visit(page, "play", game="chess", opponent="random")
    choose(page, "Your seat", "Player 2 (White)")
    expect(page).to_have_url(re.compile("seat=2"))
    page.get_by_role("button", name="New match").click()
    entry, send = page.get_by_role("textbox", name="Move"), page.get_by_text("Play it")
    for typed, answer in (("e5", "e5 is not a legal move"), ("e4", "Your opponent played")):
        entry.fill(typed)
        send.click()
        see(page, answer)
    page.locator("[data-square=g1]").click()
    expect(page.locator("[data-reachable]")).to_have_count(3)
    page.locator("[data-square=f3]").click()
    expect(page.locator("[data-square=g1] .piece")).to_have_count(0)
    page.reload()
    expect(page.locator(".chess")).to_be_visible()
    expect(page.locator("pre")).to_contain_text(
        re.compile(r"Latest moves: 1\. e4 \S+ 2\. Nf3 \S+\n")
    )
    expect(page.get_by_role("combobox", name="Other seats")).to_have_value("random")
    choose(page, "Game", "pig")
    expect(page.locator(".chess")).to_have_count(0)


def test_a_double_click_plays_one_turn(page):
    visit(page, "play", game="rock_paper_scissors", opponent="random")
    page.get_by_role("button", name="New match").click()
    rock = page.get_by_role("button", name="rock")
    rock.click()
    see(page, "1 of 10")
    # The second half, with a time of its own: a busy machine would turn it into a second click.
    rock.evaluate("""button => {
        const { clientX, clientY, timeStamp } = button.closest(".play").lastClick;
        const click = new MouseEvent("click", { bubbles: true, detail: 2, clientX, clientY });
        button.dispatchEvent(Object.defineProperty(click, "timeStamp", { value: timeStamp + 300 }));
    }""")
    page.get_by_role("button", name="paper").click()
    see(page, "2 of 10")
    expect(page.locator(".round > :first-child")).to_have_text(["paper", "rock"])


def test_the_chosen_checkpoint_stays_when_others_come_and_go(page, runs):
    saved = runs / "trained/checkpoints"
    visit(page, "play", opponent="trained: step-1")
    box = page.get_by_role("combobox", name="Other seats")
    expect(box).to_have_value("trained: step-1")
    shutil.copytree(saved / "step-1", saved / "step-3")
    choose(page, "Your seat", "Player 2")
    expect(page).to_have_url(re.compile("step-1.*seat=2"))
    expect(box).to_have_value("trained: step-1")
    choose(page, "Other seats", "trained: step-3")
    expect(page).to_have_url(re.compile("step-3"))
    shutil.rmtree(saved / "step-3")
    choose(page, "Your seat", "Player 1")
    see(page, "The chosen opponent is not on offer")
    expect(page.get_by_role("button", name="New match")).to_be_disabled()


def test_a_person_talks_and_moves(page):
    visit(page, "play")
    choose(page, "Game", "negotiation")
    see(page, "Negotiation. Two players")
    page.get_by_role("button", name="New match").click()
    page.get_by_role("textbox", name="Say").fill("Shall we trade?")
    page.get_by_role("button", name="offer 1 wood for 2 gold").click()
    expect(page.locator(".bubble").first).to_have_text("Shall we trade?")
    expect(page.get_by_text("worth ?")).to_have_count(2)


def test_a_person_types_a_clue_and_is_told_why_one_is_refused(page):
    visit(page, "play")
    choose(page, "Game", "word_clues")
    see(page, "Word clues, for a team")
    page.get_by_role("button", name="New match").click()
    for clue, answer in (
        ("two words 2", "Refused: A clue is one word"),
        ("shiny 2", 'clue "shiny"'),
    ):
        settle(page)
        page.get_by_role("textbox", name="Type your clue").fill(clue)
        page.get_by_role("button", name="Send").click()
        see(page, answer)


def test_app_py_says_how_to_make_a_first_run(browser, tmp_path):
    port, page = free_port(), browser.new_page()
    streamlit = [sys.executable, "-m", "streamlit", "run", "app.py", f"--server.port={port}"]
    with serving([*streamlit, "--", tmp_path], port):
        page.goto(f"http://127.0.0.1:{port}")
        see(page, "arena tournament --game")
        arena.tournament("kuhn_poker", ["nash", "random"], tmp_path / "first", deals=5)
        expect(page.get_by_role("link", name="nash")).to_be_visible()
    assert cli("view", tmp_path / "none").exit_code == 2
