"""The three graphs of a model, each finalized. Weights pass between them by name."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from newbob.utils.contract.dataset_source import DatasetSource
from newbob.utils.contract.metrics import SetMetric
from newbob.utils.contract.model import MAX_WEIGHTS, Facts, Mode, Model, Outputs, Tensors
from newbob.utils.contract.source import Corpus, Source
from newbob.utils.errors import UserError, did_you_mean
from newbob.utils.graphs.building import ModelGraph
from newbob.utils.graphs.carried import Carried
from newbob.utils.graphs.empty_batches import allow_empty_batches
from newbob.utils.graphs.habits import variables as naming
from newbob.utils.graphs.habits.placeholders import unfed
from newbob.utils.graphs.habits.tf_metrics import accumulators, split_metrics
from newbob.utils.graphs.habits.tracing import explained, needed_by, origin
from newbob.utils.graphs.habits.writes import APPLIES, Writes, assignments_in, forget_after_each_run
from newbob.utils.graphs.measures import measures
from newbob.utils.graphs.optimizers import average_of
from newbob.utils.graphs.own_step import OwnStep, refuse_contradictions
from newbob.utils.graphs.pipeline import VALIDATION_EPOCH, Pipeline
from newbob.utils.graphs.reading import OwnReading, Reading
from newbob.utils.graphs.step import Step
from newbob.utils.graphs.workload import is_small
from newbob.utils.log import format_table, log
from newbob.utils.params import Params, Stage
from newbob.utils.runs.checkpoint import AVERAGE, OPTIMIZER, OWN_STEP, Weights
from newbob.utils.workers.team import Team

tf1 = tf.compat.v1


class PipelineGraph(ModelGraph):
    """What training and validation have in common: a model over a source's batches."""

    pipeline: Pipeline

    def __init__(
        self, params: Params, facts: Facts, source: Source | DatasetSource, team: Team, mode: Mode
    ):
        assert params.model
        self.params = params

        def make_inputs(model: Model) -> Tensors:
            self.pipeline = Pipeline(source, params, team, model.training)
            return self.pipeline.batch

        make_model = params.model
        super().__init__(
            lambda: make_model(params, facts, mode), make_inputs, params, threads=team.threads
        )
        with self.extended():
            given = self.outputs.metrics
            self.set_metrics = {k: each for k, each in given.items() if isinstance(each, SetMetric)}
            others = {name: each for name, each in given.items() if name not in self.set_metrics}
            metrics, self.tf_metrics = split_metrics(others)
            self.outputs = dataclasses.replace(self.outputs, metrics=metrics)
            self.writes = Writes({**self.local_variables, **self.variables}, self.own_inputs)
        #: The CPU threads of its session; None for all.
        self.threads = team.threads or (1 if self._is_small() else None)

    def _is_small(self) -> bool:
        results = [[loss.value for loss in self.outputs.losses.values()], self.outputs.metrics]
        rows = self.pipeline.reader.size(VALIDATION_EPOCH, 0)
        return is_small(results, self.inputs, rows, self.params.updates_are_sparse)

    def _before_feeding(self, outputs: Outputs) -> None:
        self.carried = Carried(outputs.carry, self.pipeline, self.params)
        self.own_inputs |= {each.op for each in self.carried.inputs}

    def _summaries(self, needed: set[tf.Operation]) -> list[tf.Tensor]:
        """Those of tf.summary that the batch suffices for, and that change nothing more."""
        usable = []
        for each in tf1.get_collection(tf1.GraphKeys.SUMMARIES):
            more = needed_by(each) - needed if each.graph is self.graph else None
            if more is None or unfed(more, self.own_inputs) or more & self.writes.targets.keys():
                if isinstance(self, TrainingGraph):
                    log.warning(
                        "%s: this summary is not written, since it is within a loop, needs a "
                        "placeholder or would change a variable.",
                        origin(each.op),
                    )
            else:
                usable.append(each)
        return usable


class TrainingGraph(PipelineGraph):
    """The model in training mode, with its own step or with a built one for each stage."""

    def __init__(self, params: Params, corpus: Corpus, team: Team) -> None:
        super().__init__(params, corpus.facts, corpus.train, team, Mode.TRAIN)
        self._check_size()
        self.losses = self.outputs.losses
        self._stages = [self._active_losses(stage) for stage in params.training_stages()]
        self.steps: list[Step] = []
        self.own_step: OwnStep | None = None
        #: The variables behind the model's own names.
        self.model_variables = dict(self.variables)
        #: What a built step lets the model's own updates work on.
        self.scratch_variables: dict[str, tf.Variable] = {}
        #: The floats that train_op changes. Nothing keeps them finite.
        self.own_variables: dict[str, tf.Variable] = {}
        with self.extended():
            built = self.outputs.train_op is None
            ours = self._build_steps() if built else self._take_own_step()
            self.draws.warn_of_inexact(self.reading.needed)
            self.trainable = self.reading.trainable
            #: Everything that a checkpoint holds.
            self.stored = {**self.model_variables, **ours}
            self.initializer = tf1.variables_initializer(list(self.stored.values()))
            self.histograms = [
                tf1.summary.histogram(f"weights/{name}", each, collections=[])
                for name, each in self.variables.items()
                if params.histograms and each.trainable
            ]
            self.pipeline.allow_feeding()
            allow_empty_batches()
        self.graph.finalize()

    def initial_rates(self, stage: int) -> dict[str, float]:
        """The first rate of each loss that `stage` trains; NaN if train_op keeps its own."""
        if self.own_step and self.own_step.rate is None:
            return dict.fromkeys(self._stages[stage], math.nan)
        rate = self.params.training_stages()[stage].learning_rate
        return {
            name: rate or self.losses[name].learning_rate or self.params.learning_rate
            for name in self._stages[stage]
        }

    def inherited_slots(self, given: Mapping[str, np.ndarray]) -> Weights:
        """The state for our optimisers that `given` holds under the names of the script's."""
        if isinstance(self.reading, OwnReading):
            return {}
        slots = self.reading.inherited_slots(self.steps[0].trained, given)
        return {name: each for name, each in slots.items() if name in self.stored}

    def read_variables(self) -> set[str]:
        """The variables that a step reads, such as the counter behind an optimiser's rate."""
        by_steps = self.read_by(needed_by([each.finite for each in self.steps])).keys()
        slots = {name for each in self.reading.optimizers for name in each.changes}
        return {*self.read_by(self.reading.needed), *(by_steps - slots)}

    def variable_table(self) -> str:
        """The model's variables and their total, for the log."""
        rows = [
            [name, "x".join(map(str, each.shape)) or "1", f"{each.shape.num_elements():,}"]
            for name, each in self.model_variables.items()
        ]
        total = sum(each.shape.num_elements() for each in self.trainable)
        return format_table(
            [["variable", "shape", "size"], *rows, ["total trainable", "", f"{total:,}"]]
        )

    def _build_steps(self) -> dict[str, tf.Variable]:
        """Make `steps`, and give the variables that they add."""
        params = self.params
        reading = Reading(self, self.writes, self.pipeline, params)
        self.reading: Reading | OwnReading = reading
        self.summaries = self._summaries(reading.needed)
        self.model_variables |= {name: each.committed for name, each in reading.written.items()}
        self.scratch_variables = {name: each.scratch for name, each in reading.written.items()}
        before = set(tf1.global_variables())
        try:
            with tf1.variable_scope("", reuse=tf1.AUTO_REUSE, use_resource=True):
                steps = {
                    active: Step(self.outputs, active, reading.trained, self.pipeline, params)
                    for active in dict.fromkeys(self._stages)
                }
                for each in tf1.trainable_variables() if params.average_decay else ():
                    average_of(each)
        except Exception as error:
            raise explained(error) from error.__cause__
        self.steps = [steps[active] for active in self._stages]
        reading.check_var_lists({k: v for step in self.steps for k, v in step.trained.items()})
        added = {each.op.name: each for each in tf1.global_variables() if each not in before}
        slots = {k: each for k, each in added.items() if k.startswith((OPTIMIZER, AVERAGE))}
        for number, step in enumerate(steps.values()):
            slots |= step.foreign_slots(f"/stage{number + 1}" if number else "")
        return slots

    def _take_own_step(self) -> dict[str, tf.Variable]:
        """Make `own_step`, and give the variable that marks its checkpoints."""
        refuse_contradictions(self.outputs, self.params, self.pipeline.team.size)
        sums = {name: each.sums() for name, each in measures(self.outputs, self.pipeline).items()}
        held = [*tf.nest.flatten(dict(self.inputs), expand_composites=True), *self.carried.inputs]
        held += self.pipeline.sources
        updates = self.writes.updates_by("keras")  # Keras 3 gives the user no way to run them
        self.own_step = OwnStep(self.outputs, sums, updates, held, self.draws.key)
        self.writes = Writes(self.writes.variables, self.own_inputs)  # with the step's own
        measured = [sums, self.carried.finals]
        self.reading = reading = OwnReading(self, self.writes, self.own_step, measured, self.params)
        self.summaries = self._summaries(set())  # they run apart from the step
        changed = {name: self.writes.variables[name] for name in reading.changed}
        self.model_variables |= changed
        self.own_variables = {k: each for k, each in changed.items() if each.dtype.is_floating}
        unchanged = [each for name, each in self.local_variables.items() if name not in changed]
        self.locals_initializer = tf1.variables_initializer(unchanged)
        return {OWN_STEP: tf.Variable(True, trainable=False)}

    def _check_size(self) -> None:
        if any(name.startswith(AVERAGE) for name in self.variables):
            raise UserError(f"The variable scope '{AVERAGE}' is the trainer's. Rename yours.")
        size = sum(each.shape.num_elements() or 0 for each in self.variables.values())
        if size > MAX_WEIGHTS:
            raise UserError(
                f"The model has {size:,} weights, and the limit is {MAX_WEIGHTS:,}. Lower the "
                "settings that size its layers."
            )

    def _active_losses(self, stage: Stage) -> tuple[str, ...]:
        for name in stage.losses:
            if name not in self.losses:
                raise UserError(
                    f"The setting stages names the loss '{name}', but the model has "
                    f"{list(self.losses)}.{did_you_mean(name, self.losses)}"
                )
        return tuple(name for name in self.losses if name in (stage.losses or self.losses))


class ValidationGraph(PipelineGraph):
    """The model in validation mode. Without validation data, it only draws pictures."""

    def __init__(self, params: Params, corpus: Corpus, team: Team) -> None:
        source = corpus.train if corpus.validation is None else corpus.validation
        super().__init__(params, corpus.facts, source, team, Mode.VALIDATION)
        with self.extended():
            outputs = self.outputs
            self.measures = measures(outputs, self.pipeline)
            self.accumulators = accumulators() if self.tf_metrics else {}
            self.set_metric_tensors = [list(each.tensors) for each in self.set_metrics.values()]
            scored = outputs.predictions if outputs.scorer else {}
            self.needed = self.needs(
                [self.measures, self.tf_metrics, self.set_metric_tensors, scored]
            )
            for op in self.writes.changed_by(self.needed).values():
                if op.type.startswith(APPLIES):
                    raise UserError(
                        f"{origin(op)}: a loss or metric depends on this optimiser's step, so "
                        "validation would train on its own data. Give the value that was minimised."
                    )
            self.summaries = self._summaries(self.needed)
            self.pictures = [
                tf1.summary.image(name, images, max_outputs=100, collections=[])
                for name, images in outputs.pictures.items()
            ]
            self.pipeline.allow_feeding()
            allow_empty_batches()
        self.graph.finalize()


class InferenceGraph(ModelGraph):
    """The model in inference mode, from named placeholders to named `predictions`."""

    def __init__(
        self,
        cls: type[Model],
        params: Params,
        facts: Facts,
        portable: bool = False,
        tf1_loops: bool = False,
    ) -> None:
        def make_inputs(model: Model) -> Tensors:
            specs = model.inputs().items()
            return {name: tf1.placeholder(spec.dtype, spec.shape, name) for name, spec in specs}

        options = {"portable": True} if portable else {}
        super().__init__(
            lambda: cls(params, facts, Mode.INFER, **options), make_inputs, params, tf1_loops
        )
        self.predictions = dict(self.outputs.predictions)
        self.needed = self.needs(self.predictions)
        # A stored model lacks what an optimiser that is not run keeps under this name.
        for name in self.variables.keys() - self.read_by(self.needed).keys():
            if name.startswith(OPTIMIZER):
                del self.variables[name]
        #: As in spectral normalisation. They do not last, so each call starts from the weights.
        self.assignments = assignments_in(self.needed)
        with self.extended():
            # Both of these rewire an operation's readers, so each prediction needs one.
            self.predictions = tf.nest.map_structure(tf.identity, self.predictions)
            if self.assignments:
                forget_after_each_run(self.assignments, needed_by(self.predictions))
            if not portable:
                allow_empty_batches()

    def load(self, session: tf.compat.v1.Session, weights: Mapping[str, np.ndarray]) -> None:
        super().load(session, weights)
        session.run(self.tables_initializer)


def check_modes_agree(training: TrainingGraph, validation: ValidationGraph, facts: Facts) -> None:
    """Refuse a model whose other modes would not get the weights that it trains."""
    trained, params, leftovers = training.variables, training.params, training.reading.leftovers
    naming.refuse_untrained(trained, validation.variables, "validation")
    others: dict[str, Any] = {"validation": validation}
    numbered = naming.has_numbered_names(trained)
    if numbered or leftovers.refusals:  # otherwise the third graph is not worth its time
        assert params.model
        try:
            others["inference"] = InferenceGraph(params.model, params, facts)
        except UserError as error:
            log.warning("Training goes on, but inference will fail. %s", error)
    for mode, graph in others.items() if numbered else ():
        naming.refuse_renumbered(trained, graph.variables, mode)
    read = training.read_variables() if leftovers.refusals else set()
    leftovers.refuse(read.union(*(each.read_by(each.needed) for each in others.values())))
