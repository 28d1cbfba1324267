"""What the report shows, gathered for its template."""

from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from dbn.evaluation import measures
from dbn.evaluation.projection import network_input, plane
from dbn.evaluation.split import UNLABELLED
from dbn.kernels.compiled import Array
from dbn.text.bags import Bags
from workers.evaluation.comparison import BOTH_STAGES, FINETUNING_ONLY, HALF, PRETRAINING_ONLY, TOPIC, WAYS, Evaluation
from workers.evaluation.corpus import TITLE_LENGTH
from workers.evaluation.report import charts

# One for each of the commonest labels. The rest are shown together.
_COLOURS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22", "#17becf", "#111827"),
    *("#aec7e8", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5", "#c49c94", "#ffd92f", "#393b79", "#00695c", "#ad1457"),
)
_GREY = "#cbd0d8"
_VOTERS = 7
_CODE_ROWS = 200
_EXAMPLE_METHODS = ("ranked", "vector", "TF-IDF")


class Shown(NamedTuple):
    """`agrees` is None unless both this document and its query have a label."""

    id: str
    title: str
    label: str | None
    agrees: bool | None


def render(evaluation: Evaluation, source: str) -> str:
    summary, split = evaluation.summary, evaluation.split
    pages = Environment(
        loader=PackageLoader("workers.evaluation.report", "."), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template("report.html").render(
        source=source,
        summary=summary,
        ways=WAYS,
        half=HALF,
        stage_names=(PRETRAINING_ONLY, FINETUNING_ONLY, BOTH_STAGES),
        headline=[measure for measure in (TOPIC, HALF) if measure in summary.chance],
        best={measure: max(scores[measure] for scores in summary.scores.values()) for measure in summary.chance},
        method_colours=charts.method_colours(list(summary.scores)),
        legend=list(zip(split.label_names, _COLOURS, strict=False)),
        grey=_GREY,
        labelled=_label_sections(evaluation) if "labels" in split.tasks else None,
        examples=_examples(evaluation),
        losses={stage: charts.loss_curve(losses) for stage, losses in evaluation.model.info["losses"].items()},
        **_code_sections(evaluation),
    )


def _label_sections(evaluation: Evaluation) -> dict[str, Any]:
    summary, split = evaluation.summary, evaluation.split
    curves = {method: [scores[f"label@{k}"] for k in split.ks] for method, scores in summary.scores.items()}
    own, found = split.labels_of(evaluation.answers["ranked"]["labels"])
    voted = measures.votes(found[:, :_VOTERS])
    counts = measures.confusion(own, voted, min(len(split.label_names), len(_COLOURS)))
    return {
        "curves": [charts.label_curves(split.ks, curves, summary.chance[TOPIC], narrow) for narrow in (False, True)],
        "confusion": counts.tolist(),
        "has_rest": bool(counts[-1].any() or counts[:, -1].any()),
        "voters": _VOTERS,
        "accuracy": float((own == voted).mean()),
    }


def _code_sections(evaluation: Evaluation) -> dict[str, Any]:
    split, model = evaluation.split, evaluation.model
    weighted = model.lexicon.weigh(split.bags.take(split.test).terms)
    codes = model.encode(weighted)
    known = np.flatnonzero(codes.known)
    if len(known) < 3:
        return {"maps": None, "codes": None}
    vectors, signs, labels = codes.vectors[known], codes.signs()[known], split.labels[split.test][known]
    plain = _GREY if split.label_names else _COLOURS[0]
    colours = [_COLOURS[label] if 0 <= label < len(_COLOURS) else plain for label in labels]
    spaces = {
        f"The input: {model.network.rows.shape[0]:,} words": network_input(model, weighted)[known],
        f"The vector: {model.dimensions} numbers": vectors,
        f"The bits: {model.bits}": signs,
    }
    planes = {title: plane(points) for title, points in spaces.items()}
    behind_first = np.argsort([colour != _GREY for colour in colours], kind="stable")
    rows = _like_together(plane(vectors)[:_CODE_ROWS], labels[:_CODE_ROWS])
    return {
        "maps": {
            title: charts.scatter(points[behind_first], [colours[row] for row in behind_first])
            for title, points in planes.items()
        },
        "codes": {
            "vector": charts.code_rows(vectors[rows], "RdBu_r"),
            "bits": charts.code_rows(signs[rows], "Greys"),
            "colours": [colours[row] for row in rows],
        },
    }


def _like_together(points: Array, labels: Array) -> Array:
    """Rows by label, the unlabelled last, and within a label by their angle on the map."""
    return np.lexsort((np.arctan2(*points.T), labels, labels == UNLABELLED))


def _examples(evaluation: Evaluation) -> list[tuple[Shown, dict[str, list[Shown]]]]:
    task, documents = evaluation.split.tasks["examples"], evaluation.corpus.documents

    def shown(row: int, query_label: str | None) -> Shown:
        id, title, label, bag, _ = documents[row]
        title = title or " ".join(Bags.from_blobs([bag]).words(0))[:TITLE_LENGTH]
        return Shown(id, title, label, label == query_label if label and query_label else None)

    def neighbours(number: int, method: str) -> list[Shown]:
        found = evaluation.answers[method]["examples"][number]
        return [shown(row, documents[task.queries[number]].label) for row in task.documents[found[found >= 0]]]

    methods = [method for method in _EXAMPLE_METHODS if method in evaluation.answers]
    return [
        (shown(row, None), {method: neighbours(number, method) for method in methods})
        for number, row in enumerate(task.queries)
    ]
