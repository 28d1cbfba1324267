import json

import pytest
from selectolax.lexbor import LexborHTMLParser
from typer.testing import CliRunner

from dbn.errors import TrainingError
from dbn.recipe import Recipe
from indexer.store.registry import Registry
from indexer.store.store import Store
from nearkin.schema.errors import BadInput
from nearkin.schema.events import Event
from tests.support import as_lines, fresh_settings, make_live, planted, planted_text, put, small_model
from workers.cli.app import app
from workers.evaluation.comparison import Evaluation
from workers.evaluation.corpus import Corpus
from workers.evaluation.report import render

AWKWARD = ["<script>alert(1)</script>", "$\\frac{ costs $5", "日本語のラベル", '"><img src=x>', "{{ 7 * 7 }}", "_b & c"]
METHODS = ["ranked", "vector", "bits", "BM25", "TF-IDF", "LSA-128", "LSA-10", "LDA-50"]


def evaluate(events):
    recipe = Recipe(layers=(64, 32))
    return Evaluation(Corpus.from_events(events), recipe, "cpu", lambda *_: None)


def labelled(count):
    return [record | {"label": AWKWARD[record["meta"]["topic"]]} for record in planted(count)]


def run(*arguments):
    return CliRunner().invoke(app, ["evaluate", "--layers", "64-32", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def evaluation():
    """Each text starts and ends with a word of its own, by which its halves can find each other."""
    return evaluate(
        Event(f"<{r['id']}>", " ".join([r["id"]] * 3 + [r["text"]] + [r["id"]] * 3), f"<b>{r['label']}", r["label"])
        for r in labelled(300)
    )


def test_every_method_finds_planted_topics(evaluation):
    summary = evaluation.summary
    assert (summary.training, summary.test, summary.halves, summary.notes) == (240, 60, "text", [])
    assert list(summary.scores) == METHODS
    assert summary.chance["label@15"] == pytest.approx(1 / 6, abs=0.02)
    assert all(scores["label@7"] > 0.6 for scores in summary.scores.values()), summary.scores
    assert summary.scores["ranked"]["label@15"] > 0.95
    assert summary.scores["ranked"]["label@63"] < 0.7  # a topic has only about 40 training documents
    assert summary.scores["TF-IDF"]["half@10"] > 0.5 > summary.scores["LSA-10"]["half@10"]
    assert summary.scores["ranked"]["half@10"] > 0.5 > summary.scores["vector"]["half@10"]


def test_the_model_learns_from_training_documents_alone(evaluation):
    assert evaluation.model.lexicon.documents == 240


def test_stages_and_verdicts_agree_with_the_scores(evaluation):
    summary = evaluation.summary
    assert list(summary.stages) == ["pretraining only", "fine-tuning only", "both stages"]
    assert summary.stages["both stages"]["bits"] == summary.scores["bits"]
    assert [verdict.measure for verdict in summary.verdicts] == ["label@15", "half@10"]
    for verdict in summary.verdicts:
        assert verdict.ours == summary.scores["ranked"][verdict.measure]
        assert verdict.theirs == max(summary.scores[method][verdict.measure] for method in METHODS[3:])
    assert summary.verdicts[0].outcome == "level with"


def test_the_report_stands_alone_and_keeps_users_text_as_text(evaluation):
    page = LexborHTMLParser(render(evaluation, "<i>source</i>"))
    assert not page.css("script, link, a, bdi *")
    assert page.css_first("h1").text() == "nearkin on <i>source</i>"
    assert sorted(label.text() for label in page.css(".legend bdi")) == sorted(AWKWARD)
    assert all(image.attributes["src"].startswith("data:image/") for image in page.css("img"))
    assert len(page.css("img")) == 1 + 3 + 2 + len(evaluation.model.info["losses"])
    assert [len(page.css(f"#{table} tr")) for table in ("scores", "confusion", "stages")] == [10, 8, 5]
    assert len(page.css(".example li")) == 6 * 3 * 5
    assert page.css("#scores tr")[1].css("td")[0].text() == f"{evaluation.summary.scores['ranked']['half@10']:.3f}"


@pytest.fixture(scope="module")
def found():
    """Many long labels that begin alike, and some documents without one."""
    label = "Customer support / Billing and payments / Refunds_and_chargebacks_for_enterprise_accounts / {}".format
    return evaluate(Event(str(n), planted_text(n), label=label(n % 48) if n % 5 else None) for n in range(200))


@pytest.mark.parametrize(("media", "width"), [("screen", 375), ("screen", 1200), ("print", 700)])
def test_the_report_is_whole_and_legible_on_a_phone_and_on_paper(found, page, media, width):
    def every(selector, script):
        return page.locator(selector).evaluate_all(f"all => all.map(each => {script})")

    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    page.set_content(render(found, "many"))
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert media == "screen" or set(every(".scrolls", "each.scrollWidth - each.clientWidth")) == {0}
    assert set(every(".bars div, .swatch, .confusion td", "getComputedStyle(each).printColorAdjust")) == {"exact"}
    assert set(every(".confusion bdi, .legend bdi, .label", "each.scrollWidth - each.clientWidth")) == {0}
    assert min(every("img[src*=svg]", "40 / 3 * each.clientWidth / each.naturalWidth")) > 9  # 10 pt, in pixels
    assert all(words in page.inner_text("body") for words in ("True label ↓", "Predicted label", "% given another"))


def test_many_and_partial_labels(found):
    assert "Only the 160 labelled documents" in found.summary.notes[0]
    rows = LexborHTMLParser(render(found, "")).css("#confusion tr")[2:]
    assert (len(rows), rows[-1].css_first("th").text()) == (21, "the rest")
    assert sum(int(row.css("th")[-1].text()) for row in rows) == found.summary.queries["labels"]


def test_unlabelled_documents_too_short_to_halve_still_get_samples():
    found = evaluate(Event(str(n), " ".join(planted_text(n).split()[:5])) for n in range(200))
    assert (found.summary.verdicts, len(found.summary.notes)) == ([], 2)
    page = LexborHTMLParser(render(found, ""))
    assert (len(page.css(".example")), page.css("#scores, #confusion, #stages")) == (6, [])


def test_the_store_is_evaluated_and_left_as_it_was(redis_server, tmp_path):
    settings, report = fresh_settings(redis_server.url), tmp_path / "report.html"
    with Store(settings) as store:
        put(store, labelled(125))
        make_live(store, small_model())
        before = store.state().heads, Registry(store).records()
        done = run("--redis-url", redis_server.url, "--collection", settings.collection, "--report", report, "--json")
        assert (store.state().heads, Registry(store).records()) == before
    summary = json.loads(done.stdout)
    assert (done.exit_code, summary["training"], summary["halves"], summary["labels"]) == (0, 100, "bags", 6)
    assert "The store keeps no text" in report.read_text(encoding="utf-8")


def test_files_with_their_own_fields_and_a_bad_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = [{"body": record["text"], "kind": record["label"]} for record in labelled(150)]
    (tmp_path / "docs.jsonl").write_text(as_lines(records) + "{broken\n")
    done = run("docs.jsonl", "--text-field", "body", "--label-field", "kind")
    assert (done.exit_code, "refused docs.jsonl:151" in done.stderr) == (1, True)
    assert [line.split()[0] for line in done.stdout.splitlines()[2:11]] == ["half@10", *METHODS]
    assert "nearkin on <bdi>docs.jsonl" in (tmp_path / "nearkin-report.html").read_text(encoding="utf-8")


def test_too_few_documents_leave_no_report(tmp_path):
    (tmp_path / "docs.jsonl").write_text(as_lines(planted(30)))
    with pytest.raises(TrainingError, match="too few documents to evaluate: 30 distinct"):
        run(tmp_path / "docs.jsonl", "--report", tmp_path / "report.html")
    assert not (tmp_path / "report.html").exists()


def test_a_report_that_cannot_be_written_is_refused_before_the_work(tmp_path):
    for report in (tmp_path, tmp_path / "absent" / "report.html"):
        with pytest.raises(BadInput, match="cannot write the report"):
            run("absent.jsonl", "--report", report)


def test_judgments_are_scored_for_every_method(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = planted(150)
    copies = [record | {"id": f"copy-{record['id']}"} for record in records[:5]]
    (tmp_path / "docs.jsonl").write_text(as_lines(records + copies))
    asked = [{"id": copy["id"][5:], "relevant": copy["id"]} for copy in copies]
    asked += [{"text": records[9]["text"], "relevant": [records[9]["id"], "gone"]}]
    (tmp_path / "pairs.jsonl").write_text(as_lines(asked))
    summary = json.loads(run("docs.jsonl", "--judgments", "pairs.jsonl", "--json").stdout)
    assert [summary["scores"][method]["ndcg@10"] for method in ("ranked", "BM25", "TF-IDF")] == [1, 1, 1]
    assert (summary["queries"]["judged"], summary["verdicts"][0]["measure"]) == (6, "ndcg@10")
    assert "such as gone" in summary["notes"][-1] and summary["chance"]["ndcg@10"] < 0.05
    assert "Your own judgments" in (tmp_path / "nearkin-report.html").read_text(encoding="utf-8")
