"""Times a step of the `mars` recipe's sampling and learning, on a model with random weights.

The model has the shape of Qwen3-4B, and nothing is downloaded. It is written to the temporary
folder first, where it takes 8 GB. Random weights hardly ever end a reply, so all have full length.

    python -m benchmarks.gpu_step [--shape tiny --device cpu] [--replies N] [--tokens N]
"""

import argparse
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

from arena.engine.referee import Limits
from selfplay.credit.trajectories import Trajectory
from selfplay.learning.learner import Learner
from selfplay.learning.options import LearnerOptions, PolicyOptions
from selfplay.learning.policy import Policy
from selfplay.losses.segments import Experience
from selfplay.recipe.files import load_recipe
from tests.support import save_tiny_model, self_play

SHAPES = {
    "qwen3-4b": {
        "vocab_size": 151_936,
        "hidden_size": 2560,
        "intermediate_size": 9728,
        "num_hidden_layers": 36,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "max_position_embeddings": 40_960,
        "tie_word_embeddings": True,
        "initializer_range": 0.02,
    },
    "tiny": {"vocab_size": 2048, "tie_word_embeddings": True},
}


def save_model(folder: Path, shape: str) -> None:
    """Its tokenizer is a small one, which leaves most of the model's tokens without text."""
    save_tiny_model(folder, architecture="qwen3", dtype="bfloat16", **SHAPES[shape])


@contextmanager
def measured(name: str, tokens: list[int], device: torch.device) -> Iterator[None]:
    """Prints a row of the table. `tokens` is summed at the end."""
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.cuda.synchronize(device)
        torch.cuda.reset_peak_memory_stats(device)
    started = time.perf_counter()
    yield
    if on_gpu:
        torch.cuda.synchronize(device)
        peak = torch.cuda.max_memory_allocated(device)
    else:  # The process's peak so far, which only macOS gives in bytes.
        unit = 1 if sys.platform == "darwin" else 1024
        peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds, count = time.perf_counter() - started, sum(tokens)
    print(f"| {name} | {count} | {seconds:.2f} | {count / seconds:.0f} | {peak / 1e9:.1f} |")


def timed_steps(model: str, arguments: argparse.Namespace) -> None:
    keys = {key: getattr(arguments, key) for key in ("device", "dtype", "lora_rank")}
    sizes = {"max_tokens": arguments.tokens, "batch_size": arguments.replies, "minibatches": 2}
    recipe = load_recipe("mars", {"model": model, **keys, **sizes})
    policy = Policy(recipe.options(PolicyOptions))
    loss, network = recipe.make_loss(), policy.model.network
    learner = Learner(policy, recipe.options(LearnerOptions), loss.references)
    name = torch.cuda.get_device_name(network.device) if network.device.type == "cuda" else "a CPU"
    print(f"{network.num_parameters():,} weights on {name}\n")
    print("| Work | Reply tokens | Seconds | Tokens a second | Peak memory, GB |")
    print("| --- | --- | --- | --- | --- |")
    # The first step warms up and makes the optimiser's state, so the second is the usual one.
    for step in (1, 2):
        lengths: list[int] = []
        with measured(f"Step {step}, sampling", lengths, network.device):
            limits = Limits(retries=0, max_turns=1)
            matches = self_play("tic_tac_toe", policy, arguments.replies, limits)
            turns = [match.turns[0] for match in matches]
            lengths += [len(turn.reply.tokens) for turn in turns]
        batch = [Trajectory("", 0, "", 0, [0], [turn]) for turn in turns]
        advantages = [[[(-1.0) ** number]] for number in range(len(batch))]
        with measured(f"Step {step}, learning", lengths, network.device):
            learner.learn(loss, loss.batch(Experience(batch, advantages, step), learner), step)


def main(given: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--shape", choices=SHAPES, default="qwen3-4b")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--dtype", choices=["auto", "float32", "bfloat16"], default="auto")
    parser.add_argument("--lora-rank", type=int, default=0, help="0 trains all weights")
    parser.add_argument("--replies", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=2048, help="in each reply")
    arguments = parser.parse_args(given)
    if arguments.device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU. To try this without one, add --shape tiny --device cpu.")
    transformers.logging.disable_progress_bar()
    with TemporaryDirectory() as folder:
        save_model(Path(folder), arguments.shape)
        try:
            timed_steps(folder, arguments)
        except torch.OutOfMemoryError:
            sys.exit("Out of memory. All weights need an 80 GB card; try --lora-rank 32.")


if __name__ == "__main__":
    main()
