import random
import sys

import msgspec
import pytest
from typer.testing import CliRunner

from dbn.recipe import Recipe
from indexer.store.store import Store
from nearkin.checkups import Checkup
from nearkin.schema.events import Event
from tests.support import as_lines, fresh_settings, planted, planted_text, put
from workers.cli.app import app
from workers.evaluation.checkup import check_collection, check_corpus
from workers.evaluation.corpus import Corpus

TEXTS = [planted_text(number) for number in range(2000)]
FOOTER = "unsubscribe from this newsletter at any time by writing to our friendly office"


def findings(texts, sweep=False, **recipe):
    corpus = Corpus.from_events(Event(f"d{number}", text) for number, text in enumerate(texts))
    checkup = check_corpus(corpus, sweep, Recipe(**recipe), "cpu", lambda *_: None)
    assert all((finding.advice is None) == (finding.level == "ok") for finding in checkup.findings)
    return {finding.check: finding for finding in checkup.findings}


def test_a_sound_collection_is_ok_throughout():
    levels = {check: finding.level for check, finding in findings(TEXTS).items()}
    assert levels == dict.fromkeys(["count", "length", "duplicates", "boilerplate", "vocabulary"], "ok")


@pytest.mark.parametrize(
    ("count", "level"), [(0, "problem"), (1, "problem"), (99, "problem"), (100, "warning"), (500, "note")]
)
def test_a_small_collection(count, level):
    finding = findings(TEXTS[:count] * 2)["count"]
    assert (finding.level, finding.figures) == (level, {"distinct": count})


@pytest.mark.parametrize(("words", "level"), [(5, "problem"), (15, "warning"), (30, "ok")])
def test_documents_cut_short(words, level):
    finding = findings([" ".join(text.split()[:words]) for text in TEXTS])["length"]
    assert (finding.level, finding.figures["median"]) == (level, words)


def test_words_that_every_document_has_add_no_length():
    found = findings([" ".join(text.split()[:5]) + " " + FOOTER for text in TEXTS])
    assert (found["length"].figures["median"], found["boilerplate"].level) == (5, "ok")


def test_exact_copies_are_only_noted():
    finding = findings(TEXTS[:300] + [TEXTS[7]] * 100)["duplicates"]
    assert (finding.level, finding.figures) == ("note", {"exact": 0.25, "near": 0})
    assert len(finding.examples) == 1 and finding.examples[0].endswith(" and 100 more")


def test_near_copies_are_a_warning():
    finding = findings(TEXTS[:120] + [f"{TEXTS[n]} common{n}" for n in range(30)] * 2)["duplicates"]
    assert (finding.level, finding.figures["near"]) == ("warning", 0.2)


@pytest.mark.parametrize(("footer", "shown"), [(FOOTER, FOOTER), ("無断転載を禁じます", "無断 断転 転載")])
def test_a_footer_is_found_and_shown_in_order(footer, shown):
    finding = findings([f"{text} {footer}" if n % 5 == 0 else text for n, text in enumerate(TEXTS)])["boilerplate"]
    assert (finding.level, finding.figures["passages"]) == ("warning", 1)
    assert finding.examples[0].startswith(f"in 20% of the documents: {shown}")


def test_low_coverage_is_put_down_to_its_cause():
    capped = findings(TEXTS, vocabulary=50)["vocabulary"]
    assert capped.level == "warning" and capped.advice.startswith("Raise --vocabulary")
    noisy = [text + "".join(f" x{n}y{i}" for i in range(150)) for n, text in enumerate(TEXTS[:300])]
    garbled = findings(noisy)["vocabulary"]
    assert garbled.level == "problem" and "Remove ids" in garbled.advice


def test_documents_that_would_get_no_codes_are_counted():
    finding = findings(TEXTS[:270] + [f"alone{n}" for n in range(30)])["vocabulary"]
    assert (finding.level, finding.figures["without_codes"]) == ("note", 0.1)


def test_the_sweep_asks_for_a_larger_code_where_topics_need_one():
    texts = [planted_text(number, topic=number % 40) for number in range(750)]
    finding = findings(texts, sweep=True, dimensions=2)["code size"]
    assert finding.level == "note" and finding.figures["dimensions"] > 2
    assert finding.advice.startswith("Try --dimensions")


def test_the_sweep_finds_no_topics_in_random_words():
    chance, words = random.Random(0), [f"w{number}" for number in range(500)]
    finding = findings([" ".join(chance.sample(words, 30)) for _ in range(450)], sweep=True)["code size"]
    assert (finding.level, finding.figures) == ("warning", {})


def test_the_sweep_is_left_out_with_its_reason(monkeypatch):
    assert "it takes 300 distinct documents" in findings(TEXTS[:200], sweep=True)["code size"].summary
    for name in [name for name in sys.modules if name.startswith("dbn.training")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert findings(TEXTS[:400], sweep=True)["code size"].summary == "The sweep was left out: it needs torch."


def test_the_store_and_its_files_get_the_same_checkup(redis_server, tmp_path):
    records, file = planted(150), tmp_path / "docs.jsonl"
    file.write_text(as_lines(records))
    with Store(fresh_settings(redis_server.url)) as store:
        put(store, records)
        stored = check_collection(store, sweep=False)
    done = CliRunner().invoke(app, ["check", str(file), "--no-sweep", "--json"])
    assert msgspec.json.decode(done.stdout, type=Checkup) == stored
    printed = CliRunner().invoke(app, ["check", str(file), "--no-sweep"]).stdout
    assert "warning  count        Distinct documents: 150." in printed and "Add documents" in printed
