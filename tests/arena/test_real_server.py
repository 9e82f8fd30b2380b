"""`transformers serve`, from the request to the page in the viewer."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from playwright.sync_api import expect

import arena
import selfplay
from tests.agents.test_vision_models import llava, save_seeing_model
from tests.arena.browser import choose, first_match, see, serving, settle, visit
from tests.bridges.test_verifiers import evaluate, needs_verifiers
from tests.support import ARENA, export, free_port, save_tiny_model, wait_until_served

CALL = (
    "<think>A King wins.</think>"
    '<tool_call>{"name": "play", "arguments": {"move": "bet"}}</tool_call>'
)
TEXTARENA = "textarena:TicTacToe-v0"


def save_parrot(folder, text):
    """A Qwen3 whose weights make it write `text`, and stop."""
    save_tiny_model(folder, architecture="qwen3", vocab_size=1024, tie_word_embeddings=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>"})
    tokenizer.add_tokens([text])
    tokenizer.chat_template = (
        "{{ tools | tojson if tools else '' }}{% for m in messages %}{{ m.content }}{% endfor %}"
        "<|im_start|>assistant\n"
    )
    said, end = tokenizer.convert_tokens_to_ids(text), tokenizer.eos_token_id
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.fill_("norm" in name)
        model.model.embed_tokens.weight[:, 0] = model.lm_head.weight[said, 0] = 9
        model.model.embed_tokens.weight[said] = model.lm_head.weight[end] = 9 * torch.eye(64)[1]
    model.generation_config.eos_token_id = end
    for part in (model, tokenizer):
        part.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def url():
    command = [Path(sys.executable).with_name("transformers"), "serve", "--host", "127.0.0.1"]
    command += ["--port", str(port := free_port()), "--dtype", "float32"]
    with subprocess.Popen(command, env={**os.environ, "HF_HUB_OFFLINE": "1"}) as server:
        try:
            wait_until_served(f"http://127.0.0.1:{port}/health", server)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def caller(url, tmp_path_factory):
    model = save_parrot(tmp_path_factory.mktemp("caller"), CALL)
    return f"openai:{model},base_url={url},concurrency=1,price_in=1,price_out=2"


@pytest.fixture(scope="module")
def runs(browser, url, caller, tiny_model, real_model, tmp_path_factory):
    root, served = tmp_path_factory.mktemp("runs"), f"base_url={url},max_tokens=6,concurrency=1"
    seeing = save_seeing_model(llava, tiny_model, tmp_path_factory.mktemp("seeing"))
    players = {
        "caller": f"{caller},answer=tool",
        "smol": f"openai:{real_model},{served}",
        "seeing": f"openai:{seeing},{served},images=true",
        "blind": f"openai:{seeing},{served}",
        "local": f"hf:{tiny_model},mode=reason,max_tokens=4",
    }
    standing = arena.tournament(
        "kuhn_poker", {"random": "random"} | players, root / "served", deals=1, schedule="field"
    )
    assert standing.complete
    return root


@pytest.fixture(scope="module")
def port(runs, caller):
    command = [ARENA, "view", runs, "--game", TEXTARENA, "--agent", f"served={caller}"]
    command += ["--name", "Visitor", "--max-cost", "1", "--port", str(number := free_port())]
    with serving(command, number):
        yield number


def opening(page, runs, agent):
    match = first_match(runs / "served", seats=(agent, "random"))
    visit(page, "replay", run="served", match=match.id)
    return match.turns[0]


def test_a_tool_call_with_its_reasoning_and_cost(page, runs):
    turn = opening(page, runs, "caller")
    assert (turn.move, turn.reply.reasoning) == ("bet", "A King wins.")
    expect(page.locator("h4:text-is('Reasoning') + pre")).to_have_text("A King wins.")
    expect(page.locator(".facts")).to_contain_text(f"Cost{turn.reply.usage.cost:.4g}")


def test_a_picture_reaches_the_model_and_the_page(page, runs):
    blind = first_match(runs / "served", seats=("blind", "random")).turns[0].attempts[0].reply
    seeing = opening(page, runs, "seeing").attempts[0].reply
    assert seeing.usage.input_tokens > blind.usage.input_tokens
    expect(page.get_by_role("img", name="The seat's picture")).to_be_visible()


def test_a_real_models_usage_and_a_local_models_thought(page, runs):
    used = [attempt.reply.usage for attempt in opening(page, runs, "smol").attempts]
    assert all(usage.input_tokens > 100 and 0 < usage.output_tokens <= 6 for usage in used)
    expect(page.locator(".facts")).to_contain_text(f"in{sum(u.input_tokens for u in used)}")
    opening(page, runs, "local")
    see(page, "Thought, and the move that was then drawn")


def test_a_diagnosis_and_an_evolution(page, runs, caller):
    arena.diagnose("kuhn_poker", f"{caller},answer=tool", runs / "diagnosis", deals=2)
    visit(page, "", run="diagnosis")
    expect(page.locator(".status")).to_contain_text("Complete")
    expect(page.get_by_role("table").first).to_be_visible()
    expect(page.get_by_text("No match is rated yet")).to_have_count(0)
    small = {"generations": 1, "population": 2, "survivors": 1, "deals": 1, "final_deals": 1}
    selfplay.evolve("kuhn_poker", f"{caller},answer=tool", runs / "evolved", **small)
    visit(page, "training", run="evolved")
    expect(page.locator(".status")).to_contain_text("Complete")
    see(page, "Generation")


def test_a_person_plays_textarena_against_a_served_model(page, runs):
    visit(page, "play", game=TEXTARENA, opponent="served")
    page.get_by_role("button", name="New match").click()
    for _ in range(3):
        see(page, "Your turn")
        settle(page)
        turn = page.locator(".play").get_attribute("data-turn")
        page.get_by_role("textbox", name=re.compile("^Type")).fill("teh middle")
        page.get_by_role("button", name="Send").click()
        expect(page.locator(".play")).not_to_have_attribute("data-turn", turn)
        see(page, "Refused")
    choose(page, "Run", "served")
    settle(page)
    page.locator("button[data-move]").first.click()
    see(page, "The match is over. Your return: +1")
    (match,) = export(runs / "played")
    assert (match["seats"], match["offender"]) == (["Visitor", "served"], 1)
    assert len(match["turns"][0]["refused"]) == 3
    assert match["turns"][1]["cost"] > 0
    page.locator(".panel").get_by_role("link", name="Replay").click()
    see(page, "Turn 1 of 2")
    expect(page.locator(".board pre.follow")).to_contain_text("You are Player 0")
    page.get_by_role("link", name="Leaderboard").first.click()
    expect(page.get_by_role("row").filter(has_text="Visitor").first).to_contain_text("+1.000")


@needs_verifiers
@pytest.mark.parametrize("game", ["kuhn_poker", "avalon"])
def test_verifiers_evaluates_a_served_model(url, tiny_model, page, runs, game):
    flags = "-n", "2", "-c", "1", "--sampling.max-tokens", "4"
    (runs / game).mkdir()
    traces, matches = evaluate(runs / game, url, tiny_model, game, *flags)
    assert [match["outcome"] for match in matches] == ["forfeit"] * 2
    assert [trace["metrics"]["forfeit"] for trace in traces] == [1, 1]
    visit(page, "replay", run=f"{game}/run")
    see(page, "Attempt 1 was refused")
