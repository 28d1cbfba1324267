"""Making a candidate from a sample of the store, and judging it against the live model."""

import time
import zlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from dbn.model.model import Model
from dbn.quality import drift, gate
from dbn.recipe import Progress
from indexer.store import changelog, embeddings
from indexer.store.codes import bags_of
from indexer.store.coordination import Attempt, Request
from indexer.store.live import usable_live_model
from indexer.store.records import Record
from indexer.store.registry import ModelRecord, Registry
from indexer.store.store import Store
from nearkin.schema.errors import NearkinError
from workers.trainer.parts import find_labelled, with_parts
from workers.trainer.picks import Picks, fit_fusion, partners, ranked

_GATE_DOCUMENTS = 2000
_FEWEST_HELD_OUT = 100
_PROFILE_DOCUMENTS = 5000
_FAILED = "none, as"


class Refresh:
    """The store and its live model at one moment. A live model that is damaged counts as none."""

    def __init__(self, store: Store) -> None:
        self._store, registry = store, Registry(store)
        self._started = time.time()
        self.state, self.documents, self.live_name = store.state(), store.count(), registry.live_name()
        self._live_record = next((record for record in registry.records() if record.name == self.live_name), None)
        self._live = usable_live_model(store)  # if it has changed meanwhile, nothing made here can be published

    def train(
        self, wanted: Request, device: str, checkpoint: Path, cause: str, progress: Progress, topics: int | None
    ) -> tuple[ModelRecord, Model]:
        try:
            from dbn.training import Embeddings, train
        except ModuleNotFoundError as error:
            raise NearkinError(f"training needs {error.name}: install nearkin's `train` extra") from None

        recipe = wanted.recipe
        # New documents get up to a third of the sample, so that they count even beside a large archive.
        new = self._unseen(recipe.sample_size // 3)
        held_out = new[: min(_GATE_DOCUMENTS, len(new) // 8)] if len(new) // 8 >= _FEWEST_HELD_OUT else []
        # Copies are held out too, or the candidate would be judged on what it has seen.
        withheld = {record.digest for record in held_out}
        drawn = self._store.sample(recipe.sample_size)
        sample = {r.id: r for r in new + partners(self._store, drawn) + drawn if r.digest not in withheld}
        records = _shuffled(list(sample.values())[: recipe.sample_size])
        bags = bags_of(records)
        picks, embedded = Picks.among(records, bags), Embeddings(embeddings.read(self._store))
        model = train(
            bags,
            recipe,
            device=device,
            teacher=wanted.teacher,
            embeddings=embedded,
            pairs=picks.training,
            warm_start=self._live,
            checkpoint=checkpoint,
            progress=progress,
        )
        if embedded.used or wanted.teacher == "none":  # a teacher that failed may be back next time
            taught = {d: r for d, r in zip(bags.digests.tolist(), records, strict=True) if d in embedded.used}
            embeddings.replace(self._store, list(taught.values()), [embedded.used[digest] for digest in taught])
        if picks.fitting:
            model = fit_fusion(model, picks.fitting, progress)
        progress("judging", 0, 1)
        profile = drift.profile(model, bags, trained_on=True)
        record = self._judged(model, cause, held_out or records, profile, wanted.force, picks.judging)
        if not record.accepted and cause != "request":
            return record, model
        labelled = find_labelled(self._store, new + records, progress)

        def completed(record: ModelRecord, model: Model) -> tuple[ModelRecord, Model]:
            model, failures = with_parts(model, bags, labelled, topics, device, recipe.seed, progress)
            reason, seconds = "; ".join([record.reason, *failures]), round(time.time() - self._started, 1)
            return msgspec.structs.replace(record, name=model.name, reason=reason, seconds=seconds), model

        if record.accepted:
            return completed(record, model)
        # Whoever adds labels and asks for a training gets a classifier, even if the new codes are turned down.
        if labelled and self._live and self._live_record:
            reason = f"a new classifier on the live model's codes, as {record.reason}"
            kept = msgspec.structs.replace(
                self._live_record, created=time.time(), cause=cause, reason=reason, previous=self.live_name
            )
            kept, relabelled = completed(kept, self._live)
            if relabelled.classifier:
                return kept, relabelled
        return record, model

    def admit(self, model: Model) -> ModelRecord:
        """Judge a model that was trained elsewhere."""
        records = self._store.sample(_PROFILE_DOCUMENTS)
        if not records:
            raise NearkinError("a model is judged on the collection's documents before it goes live: add some first")
        return self._judged(model, "import", records, drift.profile(model, bags_of(records), trained_on=True))

    def attempt(self, record: ModelRecord | None, drifted: int = 0) -> Attempt:
        return Attempt(
            finished=time.time(),
            seconds=record.seconds if record else 0,
            documents=self.documents,
            changes=self.state.total("changes"),
            made_live=bool(record and record.accepted),
            had_model=self._live is not None,
            drifted=drifted,
        )

    def _judged(
        self,
        model: Model,
        cause: str,
        records: Sequence[Record],
        profile: list[float],
        force: bool = False,
        picked: gate.Picked | None = None,
    ) -> ModelRecord:
        bags = bags_of(records[:_GATE_DOCUMENTS])
        verdict = gate.judge(model, self._live, bags, ranked, picked)
        if force and not verdict.accepted and gate.judge(model, None, bags).accepted:
            verdict = verdict._replace(accepted=True, reason=f"forced, although {verdict.reason}")
        fault = cause != "import" and model.info.get("gpu_fault")
        return ModelRecord(
            name=model.name,
            created=time.time(),
            cause=cause,
            recipe=str(model.info.get("recipe", {}).get("name")),
            documents=model.lexicon.documents,
            seconds=round(time.time() - self._started, 1),
            accepted=verdict.accepted,
            reason=verdict.reason + f"; trained on the CPU, as {fault}" * bool(fault),
            figures=verdict.figures,
            previous=self.live_name,
            entries=self.state.entries,
            profile=profile,
            teacher=_teacher(model),
        )

    def _unseen(self, limit: int) -> list[Record]:
        return unseen_by(self._store, self._live_record, limit) if self._live and self._live_record else []


def unseen_by(store: Store, model: ModelRecord, limit: int) -> list[Record]:
    """The latest of the documents that have changed since the model's sample was taken."""
    return _shuffled(store.get(changelog.latest_ids(store, model.entries, limit)))


def lacks_teacher(record: ModelRecord) -> bool:
    return record.teacher.startswith(_FAILED)


def _teacher(model: Model) -> str:
    match model.info.get("teacher"):
        case {"name": name, "error": error}:
            return f"{_FAILED} {name} could not be used ({error})"
        case {"name": name, "trust": trust}:
            return f"{name}, trusted {trust}"
    return "none"


def _shuffled(records: list[Record]) -> list[Record]:
    return sorted(records, key=lambda record: (zlib.crc32(record.digest), record.id))
