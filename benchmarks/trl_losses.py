"""Compares the loss and gradient of `dpo` and `kto` with those of TRL's trainers.

    pip install trl
    python -m benchmarks.trl_losses

Both get the same single-turn pairs, a small random model as the reference, and a perturbed copy of
it as the policy. The noise is added once and subtracted once, because KTO replaces a negative
estimate of the KL by 0.
"""

import tempfile
from random import Random

import datasets
import torch
import transformers
import trl

from agents import Attempt, Reply
from arena.records import Turn
from selfplay import Trajectory
from selfplay.learning.learner import Learner
from selfplay.learning.options import LearnerOptions, PolicyOptions
from selfplay.learning.policy import Policy
from selfplay.losses.preferences import Dpo, Kto
from selfplay.losses.segments import Experience
from selfplay.losses.terms import LossSum
from tests.support import save_tiny_model

BETA, DESIRABLE_WEIGHT, NOISE = 0.5, 1.5, 0.02
PROMPTS = ["You hold the jack.", "You hold the queen. They bet.", "You hold the king."]


def random_reply(rng):
    return tuple(rng.choices(range(2, 200), k=rng.randint(2, 6)))


def perturb(network, noise):
    generator = torch.Generator().manual_seed(0)
    for _, weight in sorted(network.named_parameters()):
        weight.detach().add_(noise * torch.randn(weight.shape, generator=generator))


def ours(model, noise, objective, pairs):
    """The loss and the gradient's norm, as a training step reports them."""
    policy = Policy(PolicyOptions(model=model, mode="reply", lora_rank=0))
    loss = LossSum([objective])
    learner = Learner(policy, LearnerOptions(updates_per_step=1), loss.references)
    perturb(policy.model.network, noise)
    policy.weights_changed()
    batch = []
    for deal, (prompt, *replies) in enumerate(pairs):
        for payoff, tokens in zip((1, 0), replies, strict=True):
            turn = Turn(0, prompt, ("move",), (Attempt(Reply(prompt=prompt, tokens=tokens)),), None)
            batch.append(Trajectory("game", deal, "role", payoff, [0.0], [turn], seat=0))
    experience = Experience(batch, [[[0.0]]] * len(batch))
    experience.reweigh(learner.rescorer.log_probabilities(experience.segments), cap=1)
    metrics = learner.learn(loss, loss.batch(experience, learner), step=1)
    return metrics["loss"], metrics["gradient norm"]


def theirs(model, noise, trainer_class, config, example, rows):
    """`example` only lets the trainer start; `rows` are the batch, as tokens."""
    policy, reference = (transformers.AutoModelForCausalLM.from_pretrained(model) for _ in "ab")
    perturb(policy, noise)
    data = datasets.Dataset.from_list(example)
    trainer = trainer_class(policy, reference, config, train_dataset=data)
    loss = trainer.compute_loss(trainer.model, trainer.data_collator(rows))
    loss.backward()
    return loss.item(), torch.nn.utils.get_total_norm([w.grad for w in policy.parameters()]).item()


def compare(model, noise):
    rng, tokenizer = Random(0), transformers.AutoTokenizer.from_pretrained(model)
    pairs = [(prompt, random_reply(rng), random_reply(rng)) for prompt in PROMPTS]
    tokens = [(tokenizer.encode(p), list(better), list(worse)) for p, better, worse in pairs]
    shared = {"output_dir": model, "beta": BETA, "use_cpu": True, "bf16": False, "report_to": []}
    keys = {"preference_beta": BETA, "preference_reference": "frozen"}

    yield "dpo", ours(model, noise, Dpo(**keys), pairs)
    rows = [{"prompt_ids": p, "chosen_ids": a, "rejected_ids": b} for p, a, b in tokens]
    example = [{"prompt": "a", "chosen": " b", "rejected": " c"}]
    yield "TRL's DPO", theirs(model, noise, trl.DPOTrainer, trl.DPOConfig(**shared), example, rows)

    yield "kto", ours(model, noise, Kto(**keys, desirable_weight=DESIRABLE_WEIGHT), pairs)
    config = trl.KTOConfig(**shared, desirable_weight=DESIRABLE_WEIGHT)
    example = [{"prompt": "a", "completion": " b", "label": label} for label in (True, False)]
    sides = [(p, own, own is a) for p, a, b in tokens for own in (a, b)]
    for shift, name in enumerate(["the same replies", "other prompts' replies, its default"]):
        rows = [
            {"prompt_ids": p, "completion_ids": own, "label": label}
            | {"KL_completion_ids": sides[at - 2 * shift][1]}
            for at, (p, own, label) in enumerate(sides)
        ]
        found = theirs(model, noise, trl.KTOTrainer, config, example, rows)
        yield f"TRL's KTO, KL from {name}", found


if __name__ == "__main__":
    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as folder:
        print(f"TRL {trl.__version__}")
        model = save_tiny_model(folder)
        for noise in (NOISE, -NOISE):
            for name, (loss, norm) in compare(model, noise):
                print(f"noise {noise:+}, {name}: loss {loss:.6f}, gradient norm {norm:.6f}")
