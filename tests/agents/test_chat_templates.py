"""Prompts, end tokens and arguments come from a model's own chat template."""

import json
import shutil

import peft
import pytest
import torch
import transformers

import agents
import games
from agents.registry import parse_spec
from agents.replies.thinking import opened_thinking, without_thinking
from selfplay.learning.examples import as_segments, examples_in
from selfplay.learning.options import PolicyOptions
from selfplay.learning.policy import Policy
from selfplay.recipe.files import load_recipe, parse_overrides
from tests.support import KUHN, first_decision, self_play


def template(opening="", lead_in="", end="<|end|>", first=""):
    """`opening` ends a prompt, and `lead_in` comes before the answer in a finished turn."""
    return (
        first + "{% for m in messages %}<|start|>{{ m.role }}:"
        "{% if m.role == 'assistant' %}" + lead_in + "{% endif %}{{ m.content }}" + end + " "
        "{% endfor %}{% if add_generation_prompt %}<|start|>assistant:" + opening + "{% endif %}"
    )


SWITCHED = template("<think>{% if enable_thinking is false %}off</think>{% endif %}")
NO_THINKING = 'template_args={"enable_thinking": false}'


@pytest.fixture
def with_template(tiny_model, tmp_path):
    def save(source):
        folder = shutil.copytree(tiny_model, tmp_path / "model")
        (folder / "chat_template.jinja").write_text(source)
        return folder

    return save


def reply_of(agent):
    return agent.act([first_decision("kuhn_poker")])[0]


def policy_of(model, **settings):
    return Policy(PolicyOptions(model=str(model), **{"device": "cpu"} | settings))


def warm_start_example(policy):
    (match,) = self_play("kuhn_poker")
    return as_segments(policy, next(examples_in(match, games.info("kuhn_poker").rules)))[0]


@pytest.mark.parametrize(
    ("opening", "lead_in", "ending"),
    [
        ("<think>\n", "", "<think>\n</think>"),
        ("<think>\n", "<think>\n\n</think>\n\n", "<think>\n\n</think>\n\n"),
        ("[THINK]", "", "[THINK][/THINK]"),
        ("<|channel>thought\n", "", "<|channel>thought\n<channel|>"),
        ("", "<|channel|>final<|message|>", "<|channel|>final<|message|>"),
        ("", "<think></think>", ""),
        ("<think></think>", "", "<think></think>"),
    ],
)
def test_moves_are_scored_and_taught_outside_thinking(with_template, opening, lead_in, ending):
    model = with_template(template(opening, lead_in))
    prompt = reply_of(agents.make(f"hf:{model}")).prompt
    assert prompt.endswith("assistant:" + ending)
    assert warm_start_example(policy_of(model)).prompt.endswith("assistant:" + ending)
    writer = policy_of(model, mode="reply")
    taught = warm_start_example(writer)
    assert taught.prompt.endswith("assistant:" + opening)
    public = without_thinking(writer.model.template.decode(taught.entries), taught.prompt)
    assert agents.parse_move(public, ["check", "bet"]) in ("check", "bet")


def test_template_args_reach_the_template_and_share_the_weights(with_template):
    spec = f"hf:{with_template(SWITCHED)},mode=reply,max_tokens=1"
    thinking, direct = agents.make(spec), agents.make(f"{spec},{NO_THINKING}")
    assert opened_thinking(reply_of(thinking).prompt) == "<think>"
    assert reply_of(direct).prompt.endswith("<think>off</think>")
    assert thinking.model.network is direct.model.network
    plain = parse_spec(spec).identity()
    assert "template_args" not in plain
    identity = parse_spec(f"{spec},{NO_THINKING}").identity()
    assert identity == plain | {"template_args": {"enable_thinking": False}}


@pytest.mark.parametrize("arguments", [{}, {"enable_thinking": False}])
@pytest.mark.parametrize("mode", ["choose", "reply"])
def test_an_answer_adapter_remembers_its_template_args(with_template, tmp_path, mode, arguments):
    options = {"adapter": "answer", "lora_layers": 1, "mode": mode, "max_tokens": 3}
    policy = policy_of(with_template(SWITCHED), template_args=arguments, **options)
    for weight in policy.weights:
        weight.data += 0.05
    policy.save(tmp_path / "saved")
    trained, loaded = reply_of(policy), reply_of(agents.make(f"hf:{tmp_path}/saved,device=cpu"))
    assert (loaded.prompt, loaded.tokens) == (trained.prompt, trained.tokens)
    assert loaded.probabilities == pytest.approx(trained.probabilities, abs=1e-5)
    assert loaded.prompt.endswith("off</think>") == bool(arguments)
    invocation = policy.model.cache.invocation
    assert policy.model.prompt_tokens(trained.prompt, 0)[-len(invocation) :] == invocation


@pytest.mark.parametrize("written", ['{"enable_thinking": false}', "{enable_thinking = false}"])
def test_a_recipe_takes_template_args_as_json_or_toml(written):
    recipe = load_recipe(KUHN, parse_overrides([f"template_args={written}"]))
    assert recipe.identity()["template_args"] == {"enable_thinking": False}


def test_a_server_gets_template_args(server):
    spec = f"openai:m,base_url=http://127.0.0.1:{server.server_port}/v1,{NO_THINKING}"
    self_play("kuhn_poker", agents.make(spec))
    assert server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("no", "JSON object"),
        ('{"tokenize": true}', "may not set tokenize"),
        ('{"effort": "most"}', "fails with template_args: unknown effort"),
    ],
)
def test_bad_template_args_are_refused(with_template, written, cause):
    model = with_template(template("{{ raise_exception('unknown effort') if effort }}"))
    with pytest.raises(games.InputError, match=cause):
        agents.make(f"hf:{model},template_args={written}")


def test_an_argument_that_the_template_ignores_gets_a_warning(tiny_model, caplog):
    agents.make(f"hf:{tiny_model},{NO_THINKING}")
    assert "sets enable_thinking, which no chat template" in caplog.text


@pytest.mark.parametrize("files", ["tokenizer", "template", "config"])
def test_a_peft_folder_has_its_own_template(tiny_model, tmp_path, files):
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny_model)
    peft.get_peft_model(network, peft.LoraConfig()).save_pretrained(tmp_path)
    own = template("OWN")
    if files == "tokenizer":
        tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model, chat_template=own)
        tokenizer.chat_template = own
        tokenizer.save_pretrained(tmp_path)
    elif files == "template":
        (tmp_path / "chat_template.jinja").write_text(own)
    else:
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": own}))
    assert reply_of(agents.make(f"hf:{tmp_path}")).prompt.endswith("assistant:OWN")


def test_a_turn_ends_with_the_templates_token_and_not_with_eos(with_template):
    model = with_template(template(end=" <|start|>"))
    chooser, writer = policy_of(model), policy_of(model, mode="reply")
    eos, turn_end = writer.model.tokenizer.convert_tokens_to_ids(["<|end|>", "<|start|>"])
    assert writer.model.tokenizer.eos_token_id == eos
    choice = chooser.member(None).choice("Castle.", ["O-O", "O-O-O"])
    assert {move[-1] for move in choice.moves} == {turn_end}
    assert warm_start_example(writer).entries[-1] == turn_end
    writer.model.network.lm_head.register_forward_hook(
        lambda _, __, logits: logits.index_fill(-1, torch.tensor(turn_end), 100)
    )
    reply = reply_of(writer)
    assert (reply.tokens, reply.text, reply.cut_off) == ((turn_end,), "", False)


def test_a_template_is_always_told_the_same_date(with_template):
    dated = "{% if strftime_now is defined %}{{ strftime_now('%d %b %Y') + '.' }}{% endif %}"
    prompt = reply_of(agents.make(f"hf:{with_template(template(first=dated))}")).prompt
    assert prompt.startswith("01 Jan 2026.<|start|>user:")
