"""The option `images`, for local models: tiny random ones of two families."""

import shutil
from dataclasses import replace

import pytest
import torch
import transformers

import agents
import arena
import selfplay
from agents import Attempt, Reply
from games import InputError
from games.pictures.png import opened
from tests.agents.test_chat_templates import policy_of
from tests.support import first_decision

TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}: {% for part in m.content %}"
    "{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant:{% endif %}"
)
SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
VISION = {"num_hidden_layers": 1, "image_size": 32, "patch_size": 8, **SIZES}


def idefics3(tokenizer, text):
    sizes = {"size": {"longest_edge": 128}, "max_image_size": {"longest_edge": 32}}
    images = transformers.Idefics3ImageProcessorPil(do_image_splitting=False, **sizes)
    processor = transformers.Idefics3Processor(images, tokenizer, 4, chat_template=TEMPLATE)
    return processor, transformers.Idefics3Config(
        text_config=text, vision_config=VISION, image_token_id=processor.image_token_id,
        scale_factor=2, pad_token_id=0, initializer_range=0.2,
    )  # fmt: skip


def llava(tokenizer, text):
    tokenizer.add_special_tokens({"additional_special_tokens": ["<image>"]})
    images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)
    processor = transformers.LlavaProcessor(
        images, tokenizer, 8, "default", chat_template=TEMPLATE, num_additional_image_tokens=1
    )
    return processor, transformers.LlavaConfig(
        text_config=text, vision_config={"model_type": "clip_vision_model", **VISION},
        image_token_id=processor.image_token_id, vision_feature_layer=-1,
    )  # fmt: skip


@pytest.fixture(scope="module", params=[idefics3, llava])
def folder(request, tiny_model, tmp_path_factory):
    return save_seeing_model(request.param, tiny_model, tmp_path_factory.mktemp("vision"))


def save_seeing_model(family, tiny_model, folder):
    text = {"model_type": "llama", "num_hidden_layers": 2, "vocab_size": 1003, **SIZES}
    text |= {"initializer_range": 0.2, "eos_token_id": 0}
    processor, config = family(transformers.AutoTokenizer.from_pretrained(tiny_model), text)
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def plain_logits(folder, reply, decision, written):
    """Those before each written token, from one pass of transformers' own with no cache."""
    processor = transformers.AutoProcessor.from_pretrained(folder)
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    image = opened(decision.picture)
    sizes = {"size": {"longest_edge": 512}} if network.config.model_type == "idefics3" else {}
    inputs = processor(text=[reply.prompt], images=[[image]], return_tensors="pt", **sizes)
    ids = torch.cat([inputs["input_ids"], torch.tensor([written[:-1]], dtype=torch.long)], dim=1)
    return network(input_ids=ids, pixel_values=inputs["pixel_values"]).logits[0, -len(written) :]


def test_choose_mode_gives_each_move_its_plain_probability(folder):
    agent, asked = agents.make(f"hf:{folder},images=only"), first_decision("tic_tac_toe")
    (reply,) = agent.act([asked])
    spell = agent.model.tokenizer.encode
    moves = [(*spell(f" {move}"), 0) for move in asked.legal_moves]
    for name, move in list(zip(asked.legal_moves, moves, strict=True))[::4]:
        expected = 1.0
        for at, logits in enumerate(plain_logits(folder, reply, asked, move)):
            options = sorted({other[at] for other in moves if other[:at] == move[:at]})
            expected *= logits[options].softmax(0)[options.index(move[at])].item()
        assert reply.probabilities[name] == pytest.approx(expected, rel=1e-3)


def test_one_text_with_another_picture_gets_another_policy(folder):
    asked = [first_decision("kuhn_poker", seed) for seed in range(6)]
    replies = agents.make(f"hf:{folder},images=only").act(asked)
    assert len({reply.prompt for reply in replies}) == 1
    played = {
        (d.text, r.picture, r.probabilities["bet"]) for d, r in zip(asked, replies, strict=True)
    }
    assert {len(set(column)) for column in zip(*played, strict=True)} == {len(played)} != {1}


def test_reply_mode_samples_what_a_plain_pass_would(folder):
    agent = agents.make(f"hf:{folder},images=true,mode=reply,max_tokens=5")
    refused = (Attempt(Reply(text="I see <image>."), "No move."),)
    asked = replace(first_decision("tic_tac_toe"), refused=refused)
    (reply,) = agent.act([asked])
    plain = plain_logits(folder, reply, asked, reply.tokens).log_softmax(1)
    expected = plain[range(len(reply.tokens)), list(reply.tokens)].tolist()
    assert list(reply.log_probabilities) == pytest.approx(expected, abs=1e-3)


def test_reason_mode_plans_without_a_picture_and_plays_with_one(folder):
    spec = f"hf:{folder},images=only,mode=reason,max_tokens=3"
    match = arena.play("tiny_hanabi,planning=1", [f"a={spec}", f"b={spec}"])
    assert match.outcome == "finished"
    assert ["<image>" in turn.prompt for turn in match.turns] == [False, False, True, True]


def test_a_checkpoint_that_was_trained_on_text_plays_from_pictures(folder, tmp_path):
    base = shutil.copytree(folder, tmp_path / "base")
    plain_text = "{% for m in messages %}{{ m.content }}<|end|>{% endfor %}"
    (base / "chat_template.jinja").write_text(
        "{% if messages[0].content is string %}"
        + plain_text
        + "{% else %}"
        + TEMPLATE
        + "{% endif %}"
    )
    policy = policy_of(base)
    torch.manual_seed(0)
    for weight in policy.weights:
        weight.data += 0.05 * torch.randn_like(weight)
    policy.save(tmp_path / "trained")
    before, after = (
        agents.make(f"hf:{model},images=true").act([first_decision("kuhn_poker")])[0]
        for model in (base, tmp_path / "trained")
    )
    assert before.prompt == after.prompt
    assert after.probabilities != pytest.approx(before.probabilities, abs=1e-4)

    selfplay.export(tmp_path / "trained", tmp_path / "whole")
    whole = agents.make(f"hf:{tmp_path / 'whole'},images=true").act([first_decision("kuhn_poker")])
    assert whole[0].probabilities == pytest.approx(after.probabilities, abs=1e-5)


@pytest.mark.parametrize(
    ("option", "cause"),
    [("mode=choose", "no vision model"), ("chat_template=false", "chat_template=false")],
)
def test_what_cannot_take_a_picture_is_refused(tiny_model, option, cause):
    with pytest.raises(InputError, match=cause):
        arena.play("tic_tac_toe", [f"hf:{tiny_model},images=true,{option}", "random"])
