"""Whether a collection is enough to learn from, and what to change.

`python -m benchmarks.checkup FILE` makes the runs behind the thresholds, by spoiling a labelled corpus in one way at a
time. In those runs the vector matched TF-IDF from about 500 documents, doubling the length of short documents gained
far more than doubling their count, and footers did the most harm for their size.

The length rule follows Tang et al., "Understanding the Limiting Factors of Topic Modeling via Posterior Contraction
Analysis" (ICML 2014): length should be at least of the order of the logarithm of the count.
"""

import math

import numpy as np

from dbn.errors import TrainingError
from dbn.evaluation import sweep as sizes
from dbn.model.lexicon import MIN_FREQUENCY, Lexicon
from dbn.model.ranking import Ranking
from dbn.quality.checkup import Profile, profile
from dbn.recipe import MIN_DOCUMENTS, Progress, Recipe
from dbn.text.bags import Bags
from indexer.search import duplicates
from indexer.search.standalone import index_of
from indexer.store.store import Store
from nearkin.checkups import Check, Checkup, Finding, Level, SweepPoint
from workers.evaluation.corpus import Corpus

# A figure gets the first level whose bound it is past.
COUNT_BELOW: dict[Level, float] = {"problem": MIN_DOCUMENTS, "warning": 500, "note": 2000}
LENGTH_BELOW: dict[Level, float] = {"problem": 1, "warning": 3}  # times the natural logarithm of the count
NEAR_COPIES_ABOVE: dict[Level, float] = {"problem": 0.4, "warning": 0.1}
BOILERPLATE_ABOVE: dict[Level, float] = {"problem": 0.02, "warning": 0.005, "note": 0}
COVERAGE_BELOW: dict[Level, float] = {"problem": 0.35, "warning": 0.6}
NOTABLE_SHARE = 0.05  # of exact copies or of documents without codes, neither of which harms the model

_EXAMPLES = 3
_EXAMPLE_WORDS = 14
_DEFAULT_RECIPE = Recipe()


def check_collection(store: Store, sweep: bool, recipe: Recipe = _DEFAULT_RECIPE, device: str = "auto") -> Checkup:
    """Blocks for seconds, and with `sweep` imports torch and trains. It changes nothing in the store."""
    return check_corpus(Corpus.from_store(store), sweep, recipe, device, lambda *_: None)


def check_corpus(corpus: Corpus, sweep: bool, recipe: Recipe, device: str, progress: Progress) -> Checkup:
    """`recipe` has the vocabulary and code sizes that are to be judged."""
    if not corpus.documents:
        return Checkup(0, 0, [_count(0)])
    bags = corpus.bags
    seen = profile(bags, recipe.vocabulary)
    count = round(corpus.total * seen.distinct / len(bags))
    findings = [_count(count), _duplicates(corpus, bags)]
    if seen.distinct >= MIN_DOCUMENTS:  # fewer say nothing about which words are common
        findings[1:1] = [_length(seen.length, count)]
        findings += [_boilerplate(seen), _vocabulary(seen, recipe.vocabulary)]
    checkup = Checkup(corpus.total, len(bags), findings)
    if sweep:
        _add_sweep(checkup, bags, recipe, device, progress)
    return checkup


def _count(count: int) -> Finding:
    level = _below(count, COUNT_BELOW)
    advice = {
        "problem": f"Add documents. Until there are {MIN_DOCUMENTS} no model is trained, and terms alone answer.",
        "warning": "Add documents, or cut long ones into chapters. So few teach the codes little that terms do not "
        "already say: keep to `--by ranked`.",
    }.get(level, "Enough to start. More documents of the same kind will still improve the codes markedly.")
    return _finding("count", level, f"Distinct documents: {count:,}.", advice, distinct=count)


def _length(length: float, count: int) -> Finding:
    ratio = length / math.log(count)
    summary = (
        f"The median document has {length:,.0f} words besides the commonest: "
        f"{ratio:.1f} times the logarithm of the count."
    )
    advice = (
        f"Give documents {math.ceil(LENGTH_BELOW['warning'] * math.log(count))} such words or more: name more fields "
        "with --text-field, or join short ones by thread or author. More documents will not make up for it."
    )
    return _finding("length", _below(ratio, LENGTH_BELOW), summary, advice, median=length, ratio=ratio)


def _duplicates(corpus: Corpus, bags: Bags) -> Finding:
    _, rows, repeats = np.unique(bags.digests, return_index=True, return_counts=True)
    distinct = bags.take(rows)
    groups = [
        [int(id) for id in group]
        for group in duplicates.groups(index_of(Ranking.plain(Lexicon.fit(distinct)), distinct))
    ]
    exact, near = 1 - len(rows) / len(bags), sum(len(group) - 1 for group in groups) / len(rows)
    summary = f"{exact:.1%} of the documents are exact copies, and {near:.1%} of the others are near-copies."
    if corpus.total > len(bags):
        summary += " A sample shows large groups and misses most pairs."
    level = _above(near, NEAR_COPIES_ABOVE)
    advice = (
        "Keep one of each group that `nearkin duplicates` lists. Training counts every near-copy, and takes a large "
        "group for a topic."
    )
    if level == "ok" and exact > NOTABLE_SHARE:
        level, advice = "note", "Exact copies cost only space. If you did not expect them, check the ids and fields."
    finding = _finding("duplicates", level, summary, advice, exact=exact, near=near)
    copies = repeats - 1
    for group in groups:
        copies[group] = [repeats[group].sum() - 1] + [0] * (len(group) - 1)
    if level != "ok":
        largest = np.argsort(-copies, kind="stable")[:_EXAMPLES]
        finding.examples = [
            f"{corpus.documents[rows[row]].id} and {copies[row]:,} more" for row in largest if copies[row]
        ]
    return finding


def _boilerplate(seen: Profile) -> Finding:
    summary = "No passage is repeated across many documents."
    if seen.passages:
        summary = f"Repeated passages: {len(seen.passages)}, with {seen.boilerplate:.1%} of the terms' weight."
    level = _above(seen.boilerplate, BOILERPLATE_ABOVE)
    advice = "Strip footers, menus and signatures before adding documents: those that share one are taken for kin."
    finding = _finding("boilerplate", level, summary, advice, share=seen.boilerplate, passages=len(seen.passages))
    finding.examples = [
        f"in {share:.0%} of the documents: {' '.join([w for w in words if len(w) > 1][:_EXAMPLE_WORDS])}"
        for words, share in seen.passages[:_EXAMPLES]
    ]
    return finding


def _vocabulary(seen: Profile, vocabulary: int) -> Finding:
    read = min(vocabulary, seen.learnable_words)
    summary = f"A vocabulary of {read:,} words covers {seen.covered:.0%} of the text."
    level = _below(seen.covered, COVERAGE_BELOW)
    if seen.unreadable > NOTABLE_SHARE:
        summary += f" {seen.unreadable:.0%} of the documents have none of those words, and will have no codes."
        level = "note" if level == "ok" else level
    if seen.shared - seen.covered > min(1 - seen.shared, NOTABLE_SHARE):
        advice = f"Raise --vocabulary: {seen.learnable_words:,} words would cover {seen.shared:.0%}."
    else:
        advice = (
            f"Most of the other words are in fewer than {MIN_FREQUENCY} documents. Remove ids, encoded data and "
            "scanning errors from the text, or add more documents in the same language."
        )
    figures = {"coverage": seen.covered, "learnable_words": seen.learnable_words, "without_codes": seen.unreadable}
    return _finding("vocabulary", level, summary, advice, **figures)


def _add_sweep(checkup: Checkup, bags: Bags, recipe: Recipe, device: str, progress: Progress) -> None:
    try:
        points = sizes.sweep(bags, device, recipe.seed, progress)
    except ModuleNotFoundError as error:
        finding = _not_swept(f"it needs {error.name}", "Install nearkin's `train` extra, or check where training runs.")
    except TrainingError as error:
        finding = _not_swept(str(error), "Mend that, or keep the default sizes.")
    else:
        checkup.sweep = [SweepPoint("vector", point.dimensions, point.vector_score) for point in points]
        checkup.sweep += [SweepPoint("bits", point.bits, point.bits_score) for point in points]
        finding = _code_size(points, recipe)
    checkup.findings.append(finding)


def _not_swept(reason: str, advice: str) -> Finding:
    return _finding("code size", "note", f"The sweep was left out: {reason}.", advice)


def _code_size(points: list[sizes.Point], recipe: Recipe) -> Finding:
    all_dimensions, vector_scores, all_bits, bits_scores = zip(*points, strict=True)
    if max(vector_scores + bits_scores) < sizes.MIN_SCORE:
        summary = "No size of code puts a document's halves near each other much more often than chance."
        advice = "The documents show no topics to learn. Look at the text that is indexed, and at the other findings."
        return _finding("code size", "warning", summary, advice)
    dimensions, bits = sizes.saturation(all_dimensions, vector_scores), sizes.saturation(all_bits, bits_scores)
    summary = (
        f"Quality levels off at {dimensions} dimensions and {bits} bits; "
        f"the settings are {recipe.dimensions} and {recipe.bits}."
    )
    flags = [f"--dimensions {dimensions}"] * (dimensions > recipe.dimensions) + [f"--bits {bits}"] * (
        bits > recipe.bits
    )
    advice = f"Try {' '.join(flags)}, and compare with `nearkin evaluate`."
    return _finding("code size", "note" if flags else "ok", summary, advice, dimensions=dimensions, bits=bits)


def _finding(check: Check, level: Level, summary: str, advice: str, **figures: float) -> Finding:
    rounded = {name: round(figure, 4) for name, figure in figures.items()}
    return Finding(check, level, summary, None if level == "ok" else advice, rounded)


def _below(figure: float, bounds: dict[Level, float]) -> Level:
    return next((level for level, bound in bounds.items() if figure < bound), "ok")


def _above(figure: float, bounds: dict[Level, float]) -> Level:
    return next((level for level, bound in bounds.items() if figure > bound), "ok")
