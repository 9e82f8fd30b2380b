"""The training loop: play, estimate advantages, fit, and now and then evaluate and save."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from agents import ContextOverflow
from arena.cluster.placement import Placement
from arena.garbage_collection import rare_garbage_collection
from arena.jobs.agent_pool import AgentPool
from arena.records import digest
from arena.store import RunWriter
from arena.store.redaction import without_secrets
from arena.store.taught import TAUGHT_BY
from games import InputError, Stopped
from selfplay import run_setup
from selfplay.estimators.advantages import AdvantageOptions
from selfplay.estimators.credit import assign_credit
from selfplay.estimators.trajectories import policy_turns
from selfplay.estimators.trees import with_branches
from selfplay.evaluation.checkpoint_matches import Evaluation
from selfplay.evaluation.metrics import MetricLog, advantages_by_match, describe_gap, describe_play
from selfplay.evaluation.options import EvaluationOptions
from selfplay.learning import checkpoints, warm_start
from selfplay.learning.examples import Example
from selfplay.learning.learner import Learner
from selfplay.learning.model_card import model_card
from selfplay.learning.move_anchor import MoveAnchor, situation
from selfplay.learning.options import LearnerOptions, PolicyOptions, WarmStartOptions
from selfplay.learning.policy import Policy
from selfplay.learning.reader import PolicyReader
from selfplay.learning.turn_stages import fit_last_turns_first
from selfplay.objectives.experience import Experience
from selfplay.objectives.objective import checked_losses
from selfplay.parts import Metrics
from selfplay.recipe import Recipe
from selfplay.rollouts.deals import Deals
from selfplay.rollouts.options import RolloutOptions
from selfplay.rollouts.sampling import finish_step
from selfplay.rollouts.step_matches import Rollouts
from selfplay.rollouts.step_size import StepSize
from selfplay.rollouts.survey import random_matches, return_deviation
from selfplay.teaching.sources import Sources

if TYPE_CHECKING:
    from selfplay.rollouts.vllm.publishing import Publisher

Progress = Callable[[int, int, Metrics], None]
"""Called with the step just done, the number of steps and that step's metrics."""


def run_training(recipe: Recipe, out: Path, progress: Progress) -> Metrics:
    """Train, or continue the run in `out`. Returns the last value of every metric."""
    trainer = Trainer(recipe)
    with RunWriter(out) as run, trainer.agent_pool, closing(trainer.rollouts):
        with _advice_when_too_large(), rare_garbage_collection():
            trainer.train(run, progress)
        return {name: curve[max(curve)] for name, curve in run.metrics().items()}


class Trainer:
    """The parts of a recipe, and the loop that runs them. Making one loads no policy yet."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.sampler = recipe.options(recipe.sampler_class())
        self.rewards = recipe.make_rewards()
        self.estimator = recipe.make_estimator()
        self.advantage_options = recipe.options(AdvantageOptions)
        self.objective = recipe.options(recipe.objective_class())
        has_anchor = recipe.has_move_anchor(self.objective.consulted_reference)
        self.anchor = MoveAnchor(recipe.anchor_rate) if has_anchor else None

        play = recipe.options(RolloutOptions)
        # Training's deals come after the evaluation's, so that the two never share one.
        self.deals = Deals(play, first_deal=recipe.evaluation_deals)
        identity = digest(without_secrets(recipe.changed_settings()))
        self.evaluation = Evaluation(recipe.options(EvaluationOptions), identity)
        run_setup.check_policy(recipe.options(PolicyOptions), self.evaluation.games)
        others = [*self.evaluation.baselines, *self.deals.opponents]
        self.other_agents = run_setup.distinct_agents(others)
        specs = [game.spec for game in self.evaluation.games]
        learners = recipe.learners if recipe.learners > 1 else 0
        self.sources = Sources(recipe, self.objective, self.deals.games)
        self.agent_pool = AgentPool(recipe.options(Placement), specs, other_actors=learners)
        self.agent_pool.add(self.other_agents)

        sizes_steps = recipe.prompts_per_step or recipe.turns_per_step
        needs_survey = recipe.scale_returns or recipe.whitens or sizes_steps
        self.survey = random_matches(play) if needs_survey else []
        self.scales = {
            game.spec: self.advantage_options.scale(return_deviation(game, self.survey))
            for game in self.deals.games
        }
        size = StepSize(play, self.survey, reworded=bool(recipe.wordings))
        updates = round(size.prompts / recipe.minibatch_prompts) if recipe.minibatch_prompts else 1
        self.wording = partial(recipe.wording, templates=max(1, updates))
        self.rollouts = Rollouts(
            play, self.sampler, self.deals, size, self.agent_pool, self.wording
        )
        self.publisher: Publisher | None = None
        """Set while the run trains, if servers write its replies."""
        self.reader: PolicyReader
        """The policy as critics and rewards see it, once it is loaded."""

        self.parts: dict[str, checkpoints.Stateful] = {
            "rollouts": self.rollouts,
            "sampler": self.sampler,
            "estimator": self.estimator,
            "objective": self.objective,
            "teacher": self.sources,
            **({"anchor": self.anchor} if self.anchor else {}),
            **{f"reward {number}": reward for number, reward in enumerate(self.rewards)},
        }

    def train(self, run: RunWriter, progress: Progress) -> None:
        recipe, games = self.recipe, self.evaluation.games
        run_setup.check_same_run(run, recipe, games, self.other_agents)
        done = checkpoints.resumable_step(run.folder)
        examples = self._warm_start_examples() if done < 1 else []
        roles = self.deals.roles() if recipe.adapter_per_role else ()
        policy = Policy(recipe.options(PolicyOptions), roles)
        self.reader = PolicyReader(policy, keeps_start=recipe.belief_model == "start")
        self.sources.load_teacher(policy)
        with ExitStack() as stack:
            if urls := recipe.rollout_url:
                from selfplay.rollouts.vllm.publishing import serving  # Its client loads slowly.

                self.publisher = stack.enter_context(serving(urls, policy, run.folder))
            run_setup.record_settings(run, recipe, games, self.other_agents, done)
            learner = stack.enter_context(closing(self._learner(policy)))
            log = stack.enter_context(closing(MetricLog(run, done + 1)))
            if done >= 0:
                checkpoints.restore(run.folder, done, learner, self.parts, recipe.keep_checkpoints)
            run.drop_after(done)
            for step in range(done + 1, recipe.steps + 1):
                if step == 1:
                    if recipe.whitens:
                        warm_start.whiten(learner, self.survey)
                    warm_start.imitate(learner, examples, recipe.options(WarmStartOptions))
                # Step 0 only measures the untrained model.
                metrics = self.step(step, learner, run) if step else {}
                figures = self._evaluate(step, learner, run) if recipe.is_checkpoint(step) else {}
                log.record(step, metrics | figures)
                if recipe.is_checkpoint(step):
                    self._save(step, learner, run, figures)
                progress(step, recipe.steps, metrics | figures)
        checkpoints.publish_final(run.folder, recipe.steps)

    def step(self, step: int, learner: Learner, run: RunWriter) -> Metrics:
        learner.policy.use(self.wording(step))
        if self.sources.is_offline:
            return self.sources.offline_step(step, learner, self.scales)
        recipe = self.recipe
        matches, staleness = self.rollouts.play(step, learner.policy, run, self.publisher)

        weights = finish_step(self.sampler, matches)
        batch, advantages = assign_credit(
            matches, weights, self.rewards, self.estimator, self.reader
        )

        stored = with_branches(matches[: recipe.stored_matches], matches)
        run.add_matches(stored, step, rated=False)
        run.add_artefact("advantages", step, advantages_by_match(stored, batch, advantages))
        metrics = describe_play(matches, batch, advantages, name_games=len(recipe.games) > 1)
        metrics["turns"] = policy_turns(matches)

        batch, advantages = self.advantage_options.filter_and_normalise(batch, advantages)
        in_stages = recipe.turn_stages > 1
        gather = partial(
            Experience,
            progress=recipe.progress(step),
            scales=self.scales,
            adapter_per_role=recipe.adapter_per_role,
            stale=bool(
                staleness or self.publisher or recipe.minibatch_prompts or in_stages or self.anchor
            ),
            situation=partial(situation, recipe.history != "none") if recipe.wordings else None,
        )
        experience = gather(batch, advantages)
        if not experience.segments:
            reason = matches[0].reason or "no turn offered a choice"
            raise Stopped(f"step {step} has nothing to learn from: {reason}")
        metrics["prompts"] = len({segment.question for segment in experience.segments})
        if staleness or self.publisher:
            rescored = learner.rescorer.log_probabilities(experience.segments)
            # In a stale step, the gap would mostly show how far the learner has moved since.
            metrics |= {"staleness": staleness} if staleness else describe_gap(rescored)
            for segment, log_p in rescored.items():
                segment.reweigh(log_p, recipe.importance_cap)

        if self.anchor:
            self.anchor.follow(experience.segments)

        def fit(experience: Experience) -> Metrics:
            if self.anchor:
                self.anchor.inform(experience.segments)
            return learner.fit(checked_losses(self.objective, experience), step)

        if in_stages:  # Only objectives without a teacher or a reference take stages.
            stages = recipe.turn_stages
            return metrics | fit_last_turns_first(batch, advantages, stages, gather, fit, learner)
        metrics |= self.sources.inform(experience, learner)
        return metrics | fit(experience)

    def _evaluate(self, step: int, learner: Learner, run: RunWriter) -> Metrics:
        with learner.published() as policy:
            return self.evaluation.measure(policy, step, run, self.agent_pool, self.publisher)

    def _save(self, step: int, learner: Learner, run: RunWriter, figures: Metrics) -> None:
        teachers = run.settings().get(TAUGHT_BY, [])
        card = model_card(learner.policy, self.deals.games, teachers, step, figures)
        checkpoints.save(run.folder, step, learner, self.parts, self.recipe.keep_checkpoints, card)

    def _warm_start_examples(self) -> list[Example]:
        options = self.recipe.options(WarmStartOptions)
        # As many as the survey, if there is one: a step's matches may be few, or very many.
        deals = len(self.survey) // len(self.deals.games) or self.recipe.matches_per_step
        return warm_start.read_examples(
            options, self.recipe.options(PolicyOptions), self.deals.games, deals
        )

    def _learner(self, policy: Policy) -> Learner:
        recipe, options = self.recipe, self.recipe.options(LearnerOptions)
        if recipe.learners == 1:
            return Learner(policy, options, self.objective)
        from selfplay.learning.learner_group import LearnerGroup

        placement = recipe.options(Placement)
        return LearnerGroup(policy, options, self.objective, recipe.objective, placement)


@contextmanager
def _advice_when_too_large() -> Iterator[None]:
    try:
        yield
    except ContextOverflow as error:
        raise InputError(f"a prompt does not fit the model: {error}") from error
    except (RuntimeError, MemoryError) as error:
        on_cpu = "allocate memory" in str(error)  # There, torch raises a plain RuntimeError.
        if not (on_cpu or isinstance(error, torch.OutOfMemoryError | MemoryError)):
            raise
        raise Stopped(
            "out of memory. The last checkpoint is kept; continue with a lower batch_tokens, "
            "batch_size or prompt_cache_mb, or with gradient_checkpointing=true."
        ) from error
