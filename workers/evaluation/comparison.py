"""Training a model on part of a corpus, and scoring the product's search beside other methods on the rest."""

from dataclasses import replace
from typing import Any, Literal

import msgspec

from dbn.errors import TrainingError
from dbn.evaluation import measures
from dbn.evaluation.baselines import Baselines
from dbn.evaluation.split import HALF_K, JUDGED_K, MIN_QUERIES, Split
from dbn.kernels.compiled import Array
from dbn.model.model import Model
from dbn.recipe import Progress, Recipe
from dbn.training import train
from indexer.search.standalone import search
from nearkin.schema.queries import By
from workers.evaluation.corpus import Corpus
from workers.evaluation.judgments import Judgments

WAYS: tuple[By, ...] = ("ranked", "vector", "bits")
CODES: tuple[By, ...] = ("vector", "bits")
JUDGED, HALF, TOPIC = f"ndcg@{JUDGED_K}", f"half@{HALF_K}", "label@15"
QUESTIONS = {JUDGED: "Your own judgments", TOPIC: "Neighbours with the same label", HALF: "Finding the other half"}
BOTH_STAGES, PRETRAINING_ONLY, FINETUNING_ONLY = "both stages", "pretraining only", "fine-tuning only"

Outcome = Literal["better than", "level with", "worse than"]
# A method's neighbours for each of the split's tasks.
Answers = dict[str, Array]
# By method, then by measure.
Scores = dict[str, dict[str, float]]


class Verdict(msgspec.Struct):
    """`ranked` against the best other method. `margin` is the 95% interval of their difference, query by query."""

    measure: str
    rival: str
    ours: float
    theirs: float
    margin: float
    outcome: Outcome

    def __str__(self) -> str:
        return (
            f"{QUESTIONS[self.measure]}: nearkin is {self.outcome} the best other method, {self.rival} "
            f"({self.measure} {self.ours:.3f} against {self.theirs:.3f}, ±{self.margin:.3f})."
        )


class Summary(msgspec.Struct, kw_only=True):
    """`stages` has the two codes' scores when training has both its stages, and when it lacks one."""

    documents: int
    training: int
    test: int
    labels: int
    halves: Literal["text", "bags"]
    queries: dict[str, int]
    recipe: dict[str, Any]
    training_seconds: float
    scores: Scores
    chance: dict[str, float]
    stages: dict[str, Scores]
    verdicts: list[Verdict]
    notes: list[str]


class Evaluation:
    """Blocks while it trains three models and the baselines. Raises TrainingError if there is too little text."""

    def __init__(
        self,
        corpus: Corpus,
        recipe: Recipe,
        device: str,
        progress: Progress,
        teacher: str = "none",
        judgments: Judgments | None = None,
    ) -> None:
        self.corpus, self._device, self._progress = corpus, device, progress
        halves = [document.halves for document in corpus.documents if document.halves]
        labels = [document.label for document in corpus.documents]
        picks = None if judgments else Judgments.from_picks(corpus)
        judgments = judgments or picks
        judged = judgments.among(ids := [document.id for document in corpus.documents]) if judgments else []
        self.split = split = Split(corpus.bags, labels, halves, recipe.seed, judged)
        self._notes = _caveats(corpus, split, bool(halves))
        if picks:
            self._notes.append("The judgments are what people picked. No method was told of them.")
        if judgments and (absent := judgments.ids() - set(ids)):
            self._notes.append(
                f"Judged ids that no document has were left out: {len(absent):,}, such as {min(absent)}."
            )

        self.model = self._train(recipe, "training", teacher)
        if "error" in (taught := self.model.info["teacher"] or {}):
            self._notes.append(f"It was trained without its teacher, {taught['name']}: {taught['error']}")
        self.answers = self._ask(self.model, WAYS)
        stages = self._without_each_stage(recipe) | {BOTH_STAGES: self._scores({by: self.answers[by] for by in CODES})}
        methods = Baselines(split.bags, split.training, recipe.seed).methods()
        if len(methods) <= 1:
            self._notes.append("Other methods are missing: besides numbers and stop words, they have too few words.")
        for done, (name, fit) in enumerate(methods.items()):
            progress(f"fitting {name} to compare with", done, len(methods))
            asking, asked = fit()
            self.answers[name] = {
                task: measures.nearest(asking[queries], asked[documents], k)
                for task, (queries, documents, k) in split.tasks.items()
            }
        self.summary = Summary(
            documents=corpus.total,
            training=len(split.training),
            test=len(split.test),
            labels=len(split.label_names),
            halves="text" if halves else "bags",
            queries={name: len(task.queries) for name, task in split.tasks.items() if name != "examples"},
            recipe=self.model.info["recipe"],
            training_seconds=self.model.info["seconds"],
            scores=self._scores(self.answers),
            chance={measure: round(score, 3) for measure, score in split.chance().items()},
            stages=stages,
            verdicts=[self._verdict(measure) for measure in QUESTIONS if methods and measure in split.chance()],
            notes=self._notes,
        )

    def _train(self, recipe: Recipe, purpose: str, teacher: str = "none") -> Model:
        def report(stage: str, done: int, total: int) -> None:
            self._progress(f"{purpose}, {stage}", done, total)

        bags = self.split.bags.take(self.split.training)
        return train(bags, recipe, device=self._device, teacher=teacher, progress=report)

    def _ask(self, model: Model, ways: tuple[By, ...]) -> dict[str, Answers]:
        answers: dict[str, Answers] = {by: {} for by in ways}
        bags, tasks = self.split.bags, self.split.tasks
        for done, (name, task) in enumerate(tasks.items()):
            self._progress("searching", done, len(tasks))
            queries, documents = bags.take(task.queries), bags.take(task.documents)
            # A duplicate may be just what people chose.
            for by, found in search(model, queries, documents, task.k, ways, collapse=name != "judged").items():
                answers[by][name] = found
        return answers

    def _without_each_stage(self, recipe: Recipe) -> dict[str, Scores]:
        partial = {
            PRETRAINING_ONLY: replace(recipe, finetune_epochs=0),
            FINETUNING_ONLY: replace(recipe, pretrain_epochs=0),
        }
        stages = {}
        for name, lacking in partial.items() if self.split.chance() else ():
            try:
                stages[name] = self._scores(self._ask(self._train(lacking, f"comparing with {name}"), CODES))
            except TrainingError as error:
                self._notes.append(f"With {name}, no usable model came out: {error}.")
        return stages

    def _scores(self, answers: dict[str, Answers]) -> Scores:
        return {
            method: {measure: round(float(each.mean()), 3) for measure, each in self.split.outcomes(own).items()}
            for method, own in answers.items()
        }

    def _verdict(self, measure: str) -> Verdict:
        outcomes = {method: self.split.outcomes(own)[measure] for method, own in self.answers.items()}
        rival = max((method for method in outcomes if method not in WAYS), key=lambda name: outcomes[name].mean())
        ours, theirs = float(outcomes["ranked"].mean()), float(outcomes[rival].mean())
        margin = measures.margin(outcomes["ranked"] - outcomes[rival])
        outcome: Outcome = (
            "better than" if ours - theirs > margin else "worse than" if theirs - ours > margin else "level with"
        )
        return Verdict(measure, rival, round(ours, 3), round(theirs, 3), round(margin, 3), outcome)


def _caveats(corpus: Corpus, split: Split, has_text: bool) -> list[str]:
    sampled, used, notes = len(corpus.documents), len(split.training) + len(split.test), []
    if corpus.total > sampled:
        notes.append(f"This is a sample of {sampled:,} of the {corpus.total:,} documents.")
    if used < sampled:
        notes.append(f"Copies and documents without words were left out: {sampled - used:,} of {sampled:,}.")
    if "halves" not in split.tasks:
        notes.append(f"There is no other-half test: fewer than {MIN_QUERIES} test documents are long enough to halve.")
    elif not has_text:
        notes.append(
            "The store keeps no text, so each word of a document was dealt to one of its halves at random. All "
            "methods get the same halves, which are easier than halves of the text. For those, evaluate your files."
        )
    if not split.label_names:
        notes.append("No document has a label, so topics are not scored. --label-field names the field that has one.")
    elif not (task := split.tasks.get("labels")):
        notes.append(
            f"Labels are not scored: that takes {MIN_QUERIES} labelled test documents, and two or more labels that "
            "documents share."
        )
    elif (labelled := len(task.queries) + len(task.documents)) < used:
        notes.append(f"Only the {labelled:,} labelled documents ask and are searched where labels are scored.")
    return notes
