"""The viewer's page of a transfer study, in a real browser."""

import json

import pytest
from playwright.sync_api import expect

import selfplay
from tests.arena.browser import see, visit
from tests.support import KUHN

QUESTIONS = ["Is <img src=/leak1> **one** ![a](/leak2)?", "Two and two?"]


@pytest.fixture(scope="module")
def runs(browser, tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transfer")
    sizes = {"steps": 1, "matches_per_step": 8, "evaluation_deals": 1}
    selfplay.train(KUHN, folder / "model", model=tiny_model, **sizes)
    lines = (json.dumps({"question": text, "answer": "4"}) for text in QUESTIONS)
    (file := folder / "sums.jsonl").write_text("\n".join(lines))
    tasks = {"games": ["kuhn_poker"], "deals": 5, "questions": [file], "answer_tokens": 2}
    selfplay.transfer(folder / "model", out=folder / "study", **tasks)
    return folder / "study"


def test_a_study_opens_on_its_differences_and_its_first_question_as_text(page):
    visit(page, "")
    see(page, "Difference [95%]")
    see(page, QUESTIONS[0])
    expect(page.get_by_text("wrong", exact=True)).to_have_count(2)
    visit(page, "transfer", question=2)
    see(page, QUESTIONS[1])
