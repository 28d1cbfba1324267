"""One batch of events to bags, codes and the store. Every write takes this path, from Kafka or not."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from dbn.model.model import Model
from dbn.text.analyzer import analyze
from dbn.text.bags import Bags
from indexer.store import codes
from indexer.store.changes import OUTCOMES, Change, Kind, bare_change
from indexer.store.live import LiveModel
from indexer.store.records import Info, encode_info, pack_record, pack_version
from indexer.store.store import Span, Store
from nearkin.schema.events import Event
from workers.observability import metrics

_Encoded = tuple[bytes, bytes, bytes]  # codes, digest and bag


class Batches:
    """Not thread-safe."""

    def __init__(self, store: Store) -> None:
        self._store, self._live = store, LiveModel(store)
        self._model: Model | None = None
        for outcome in OUTCOMES:
            metrics.DOCUMENTS.labels(outcome)

    def apply(
        self,
        events: Sequence[Event | None],
        spans: Sequence[Span] = (),
        published: float = 0,
        on_refused: Callable[[dict[int, str]], None] | None = None,
        bags: Mapping[int, bytes] | None = None,
    ) -> Counter[str]:
        """As `Store.write`. None stands for an event that was refused, which is only counted.

        `bags` has, by position, packed bags for upserts to take in place of their own text's.
        """
        self._follow_live_model()
        upserts = self._encoded({at: e for at, e in enumerate(events) if e and e.text is not None}, bags)
        changes = [_change(event, upserts) for event in events]
        started = time.perf_counter()
        outcomes = self._store.write(changes, spans, published, on_refused)
        if events:
            metrics.STAGE_SECONDS.labels("store").observe(time.perf_counter() - started)
            for outcome, count in outcomes.items():
                metrics.DOCUMENTS.labels(outcome).inc(count)
        return outcomes

    def warm_up(self) -> None:
        """Load the model and the compiled code now, so that no event waits for them."""
        self._follow_live_model()
        self._encode(analyze(["warm"]))

    def _follow_live_model(self) -> None:
        self._model = self._live.get()
        metrics.use_model("ingest", self._model.name if self._model else None)

    def _encoded(self, events: Mapping[int, Event], given: Mapping[int, bytes] | None) -> Iterator[_Encoded]:
        """Nothing is done until the first is asked for."""
        started = time.perf_counter()
        bags = analyze([event.text or "" for event in events.values()], [event.title for event in events.values()])
        if given:
            bags = Bags.from_blobs([given.get(at, own) for at, own in zip(events, bags.blobs(), strict=True)])
        analyzed = time.perf_counter()
        encoded = self._encode(bags)
        finished = time.perf_counter()
        metrics.STAGE_SECONDS.labels("analyze").observe(analyzed - started)
        metrics.STAGE_SECONDS.labels("encode").observe(finished - analyzed)
        metrics.ENCODE_SECONDS.observe((finished - started) / len(events))
        yield from encoded

    def _encode(self, bags: Bags) -> Iterator[_Encoded]:
        packed = codes.encode(self._model, bags) if self._model else [b""] * len(bags)
        return zip(packed, bags.digests.view("V8").tolist(), bags.blobs(), strict=True)


def _change(event: Event | None, upserts: Iterator[_Encoded]) -> Change:
    if event is None:
        return Kind.REFUSAL, b"", b""
    if event.text is None:
        return bare_change(event)
    packed, digest, bag = next(upserts)
    info = encode_info(Info(event.title, event.meta or None, event.label))
    kind = Kind.UPSERT_KEEPING_PATCHES if event.keep_patches else Kind.UPSERT
    return kind, event.id.encode(), pack_record(packed, pack_version(event.version), info, b"", digest, bag)
