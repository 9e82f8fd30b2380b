"""Training: each step plays, assigns credit, sums a loss and updates. `Trainer.step` tells it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from agents import ContextOverflow
from arena.cluster.placement import GpuNeeds, Placement
from arena.engine.memory import memory_error_in
from arena.garbage_collection import rare_garbage_collection
from arena.jobs.agent_pool import AgentPool
from arena.records import digest
from arena.store import RunWriter
from arena.store.redaction import without_secrets
from arena.store.taught import TAUGHT_BY
from games import InputError, Stopped
from selfplay.credit.advantages import AdvantageOptions, assign_credit
from selfplay.evaluation.checkpoint_matches import Evaluation
from selfplay.evaluation.metrics import MetricLog
from selfplay.evaluation.questions import check_answers_questions
from selfplay.learning import checkpoints, random_model, warm_start
from selfplay.learning.learner import Learner
from selfplay.learning.model_card import model_card
from selfplay.learning.options import LearnerOptions, PolicyOptions, WarmStartOptions
from selfplay.learning.policy import Policy
from selfplay.learning.reader import PolicyReader
from selfplay.learning.turn_stages import last_turns_first
from selfplay.losses.segments import Experience, reworded_situation
from selfplay.parts import Metrics, StepProgress
from selfplay.recipe import run_setup
from selfplay.recipe.keys import Recipe
from selfplay.rollouts.options import EvaluationOptions, RolloutOptions
from selfplay.rollouts.playing import Rollouts
from selfplay.rollouts.samplers import Deals
from selfplay.rollouts.survey import random_matches, return_deviation
from selfplay.teaching.stored_pairs import StoredPairs
from selfplay.teaching.teachers import teacher_for


def run_training(recipe: Recipe, out: Path, progress: StepProgress) -> Metrics:
    """Train, or continue the run in `out`. Returns the last value of every metric."""
    trainer = Trainer(recipe)
    with RunWriter(out) as run, trainer.agent_pool, closing(trainer.rollouts):
        with _advice_when_too_large(), rare_garbage_collection(), ExitStack() as resources:
            trainer.train(run, progress, resources)
        return {name: curve[max(curve)] for name, curve in run.metrics().items()}


class Trainer:
    """The parts of a recipe, and the loop that runs them."""

    policy: Policy
    reader: PolicyReader
    learner: Learner

    def step(self, step: int, run: RunWriter) -> Metrics:
        recipe, learner = self.recipe, self.learner

        # Play. The sampler says which matches, and how much each of their turns counts.
        played = self.source.play(step, self.policy, run)

        # Credit. Rewards add to the game's own, and the estimator gives each turn an advantage.
        batch, advantages = assign_credit(
            played.matches, played.weights, self.rewards, self.estimator, self.reader
        )
        metrics = self.source.report(played, batch, advantages, run)
        batch, advantages = self.advantage_options.filter_and_normalise(batch, advantages)

        # Segments. Turns with the same prompt and reply are scored once.
        experience = self._experience(batch, advantages, step, recipe.progress(step))
        if not experience.segments:
            reason = played.matches[0].reason or "no turn offered a choice"
            raise Stopped(f"step {step} has nothing to learn from: {reason}")
        metrics["prompts"] = len({segment.question for segment in experience.segments})
        metrics |= played.correct(experience, learner.rescorer, recipe.importance_cap)
        if self.teacher:
            metrics |= self.teacher.teach(experience, learner)

        # Loss and update.
        stages = recipe.turn_stages
        for stage in last_turns_first(experience, stages, learner) if stages > 1 else [experience]:
            metrics |= learner.learn(self.loss, self.loss.batch(stage, learner), step)

        for part in self.parts.values():
            metrics |= part.logged.taken().means()
        return metrics

    def train(self, run: RunWriter, progress: StepProgress, resources: ExitStack) -> None:
        recipe, games = self.recipe, self.evaluation.games
        run_setup.check_same_run(run, recipe, games, self.other_agents)
        done = checkpoints.resumable_step(run.folder)
        lessons = recipe.options(WarmStartOptions)
        # As many as the survey, if there is one: a step's matches may be few, or very many.
        deals = len(self.survey) // len(self.games) or recipe.matches_per_step
        examples = warm_start.read_examples(recipe, self.games, deals) if done < 1 else []
        self._load(run, done, resources)
        log = resources.enter_context(closing(MetricLog(run, done + 1)))
        stateful: checkpoints.Parts = {**self.parts, "rollouts": self.rollouts}
        stateful |= {"teacher": self.teacher} if self.teacher else {}
        if done >= 0:
            checkpoints.restore(run.folder, done, self.learner, stateful, recipe.keep_checkpoints)
        run.drop_after(done)

        for step in range(done + 1, recipe.steps + 1):
            if step == 1:
                if recipe.whitens:
                    warm_start.whiten(self.learner, self.survey)
                warm_start.imitate(self.learner, examples, lessons)
            metrics = self.step(step, run) if step else {}  # Step 0 only measures.
            figures = self._evaluate(step, run) if recipe.is_checkpoint(step) else {}
            log.record(step, metrics | figures)
            if recipe.is_checkpoint(step):
                teachers, keep = run.settings().get(TAUGHT_BY, []), recipe.keep_checkpoints
                card = model_card(self.policy, self.games, teachers, step, figures)
                checkpoints.save(run.folder, step, self.learner, stateful, keep, card)
            progress(step, recipe.steps, metrics | figures)
        checkpoints.publish_final(run.folder, recipe.steps)

    def __init__(self, recipe: Recipe) -> None:
        """Checks all that can be checked before a model is loaded."""
        self.recipe = recipe
        sampler = recipe.options(recipe.sampler_class())
        self.rewards = recipe.make_rewards()
        self.estimator = recipe.make_estimator()
        self.advantage_options = recipe.options(AdvantageOptions)
        self.loss = recipe.make_loss()
        main, *others = self.loss.terms
        self.parts = {"sampler": sampler, "estimator": self.estimator, "objective": main}
        self.parts |= {f"reward {number}": reward for number, reward in enumerate(self.rewards)}
        self.parts |= {f"term {number}": term for number, term in enumerate(others)}

        play = recipe.options(RolloutOptions)
        # Training's deals come after the evaluation's, so that the two never share one.
        self.deals = Deals(play, first_deal=recipe.evaluation_deals)
        self.games = self.deals.games
        identity = digest(without_secrets(recipe.changed_settings()))
        self.evaluation = Evaluation(recipe.options(EvaluationOptions), identity)
        run_setup.check_policy(recipe.options(PolicyOptions), self.evaluation.games)
        if recipe.questions:
            is_fitted = recipe.whitens or recipe.adapter == "answer"
            check_answers_questions("this model", is_fitted, recipe.adapter_per_role)
        agents = [*self.evaluation.baselines, *self.deals.opponents]
        self.other_agents = run_setup.distinct_agents(agents)
        self.teacher = teacher_for(self.loss.terms, recipe.mode, self.games)
        specs = [game.spec for game in self.evaluation.games]
        self.agent_pool = AgentPool(recipe.options(Placement), specs)
        self.agent_pool.add(self.other_agents)

        sizes_steps = recipe.prompts_per_step or recipe.turns_per_step
        needs_survey = recipe.scale_returns or recipe.whitens or sizes_steps
        self.survey = random_matches(play) if needs_survey else []
        self.rollouts = Rollouts(recipe, sampler, self.deals, self.survey, self.agent_pool)
        offline = recipe.in_use("offline")
        self.source = StoredPairs(offline, self.games, recipe) if offline else self.rollouts
        scales = {
            game.spec: self.advantage_options.scale(return_deviation(game, self.survey))
            for game in self.games
        }
        self._experience = partial(
            Experience, scales=scales, adapter_per_role=recipe.adapter_per_role
        )
        if recipe.wordings:
            situation = partial(reworded_situation, recipe.history != "none")
            self._experience = partial(self._experience, situation=situation)

    def _load(self, run: RunWriter, done: int, resources: ExitStack) -> None:
        """Load the model, and start any servers and learners. Those load slowly, so only then."""
        recipe, options = self.recipe, self.recipe.options(LearnerOptions)
        roles = self.deals.roles() if recipe.adapter_per_role else ()
        start = random_model.built(recipe.options(PolicyOptions), self.evaluation.games, run.folder)
        self.policy = policy = Policy(start, roles)
        self.agent_pool.announce({"The model": policy.runs_on})
        self.agent_pool.needs = needs = self._gpu_needs()
        self.reader = PolicyReader(policy, keeps_start=recipe.belief_model == "start")
        if self.teacher:
            self.teacher.load(policy)
        if urls := recipe.rollout_url:
            from selfplay.distributed.vllm_publishing import serving

            self.rollouts.publisher = resources.enter_context(serving(urls, policy, run.folder))
        run_setup.record_settings(run, recipe, self.evaluation.games, self.other_agents, done)
        if recipe.learners == 1:
            self.learner = Learner(policy, options, self.loss.references)
        else:
            from selfplay.distributed.learner_group import LearnerGroup

            own_code, placement = [recipe.objective, *recipe.terms], recipe.options(Placement)
            group = LearnerGroup(policy, options, self.loss.references, own_code, placement, needs)
            self.learner = resources.enter_context(closing(group))

    def _gpu_needs(self) -> GpuNeeds:
        recipe, device = self.recipe, self.policy.model.network.device
        learners = recipe.learners if recipe.learners > 1 else 0
        return GpuNeeds(
            actors=self.agent_pool.needs.actors + learners,
            wanted=self.policy.source.may_use_gpu and bool(learners or not recipe.rollout_url),
            whole=bool(learners),
            drivers=device.index if device.type == "cuda" else None,
            driver_is_busy=not (learners and (recipe.uses_workers or recipe.rollout_url)),
        )

    def _evaluate(self, step: int, run: RunWriter) -> Metrics:
        with self.learner.published() as policy:
            publisher = self.rollouts.publisher
            return self.evaluation.measure(policy, step, run, self.agent_pool, publisher)


@contextmanager
def _advice_when_too_large() -> Iterator[None]:
    try:
        yield
    except ContextOverflow as error:
        raise InputError(f"a prompt does not fit the model: {error}") from error
    except Exception as error:
        if not memory_error_in(error):
            raise
        raise Stopped(
            "out of memory. The last checkpoint is kept; continue with a lower batch_tokens, "
            "batch_size or prompt_cache_mb, or with gradient_checkpointing=true."
        ) from error
