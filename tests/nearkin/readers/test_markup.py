import random

import pytest

from nearkin.readers import markup, webpage

META = {"tags": ["rye", "sour"], "draft": True, "date": "2026-03-01"}
YAML = "title: >-\n  Rye\n  loaf\ntags: [rye, sour]\ndraft: true\ndate: 2026-03-01\nimage:"
TOML = 'title = "Rye loaf" # short\ntags = ["rye", "sour"]\ndraft = true\ndate = 2026-03-01'


@pytest.mark.parametrize("name", ["a.md", "a.mdx", "a.html"])
@pytest.mark.parametrize(
    "front",
    [
        f"---\n{YAML}\n---",
        f"\ufeff\n--- \n\n# note\n{YAML}\n...".replace("\n", "\r\n"),
        f"+++\n{TOML}\n+++",
        f"---toml\r{TOML}\r---",
        "---\n'Title': Rye loaf\ntags: rye sour\ndraft: TRUE\ndate: 2026/3/1\n---",
        '{\n"title": "Rye loaf", "tags": "rye, sour", "draft": true, "date": "2026-03-01"\n}',
    ],
)
def test_front_matter_however_it_is_written(read_file, name, front):
    [event] = read_file(name, f"{front}\n<h1>Feed</h1> {{% if a %}}it {{{{ b | c }}}}{{{{< d >}}}}")
    assert (event.title, event.text, event.meta) == ("Rye loaf", "Feed\nit\nrye, sour", META)


def test_yaml_values_mean_what_their_authors_meant(read_file):
    front = "title: 1984\nlang: no\nzip: 01234\nv: 1.10\nn: 2\nat: 12:30\n7: x\ndate: 2026-03-01 9:30:00 +0100"
    [event] = read_file("a.md", f"---\n{front}\n---\nx")
    texts = {"lang": "no", "zip": "01234", "v": "1.10", "at": "12:30", "7": "x", "date": "2026-03-01T09:30:00+0100"}
    assert (event.title, event.meta) == ("1984", texts | {"n": 2})


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    "front",
    [
        "---\ntitle: Rye: a loaf\ndraft: true\n---",
        "---\ndraft: true\n",
        "---\nзаголовок: a: b\ndraft: true\n---",
        "---\ndraft:true\n---",
        "+++\ndraft = yes\n+++",
        "---\na: !!python/name:os.system\n---",
        f"---\n{LAUGHS}---",
        "---\na: &a [*a]\n---",
    ],
)
def test_broken_front_matter_never_passes_for_a_public_page(read_file, front):
    [refusal] = read_file("a.md", f"{front}\ntext")
    assert "front matter" in refusal.reason


@pytest.mark.parametrize(
    ("name", "source", "text"),
    [
        ("a.md", "---\nA rule above.\n\n---\nAnd below.", "A rule above.\nAnd below."),
        ("a.md", "---\n---\na {% comment %}b{% endcomment %} {{% note %}}c{{% /note %}}", "a c"),
        ("a.md", "`{{ a }}` {b}\n```\nimport c from 'd'\n{% e %}\n```", "{{ a }} {b}\nimport c from 'd'\n{% e %}"),
        ("a.md", "import Tabs from '@theme/Tabs';\n\nimport duties from abroad", "import duties from abroad"),
        ("a.mdx", "import {\n A,\n} from 'a'\nexport const b = {\n c: 1 }\n\n<A d={{e: [1]}}>f</A> {/* g */}", "f"),
        ("a.html", "<p>{{ a }} salt<sup><a href=#f>3</a></sup> 10<sup>2</sup>", "{{ a }} salt 3 10 2"),
        ("a.html", "<p>salt<a href=n.html#f>3</a> 1<sup>st</sup> H<sub>2</sub>O", "salt 3 1st H2O"),
        ("a.html", "<ul><li><a href=a>only</a><li><a href=b>links</a></ul>", "only\nlinks"),
    ],
)
def test_what_counts_as_words(read_file, name, source, text):
    assert read_file(name, source)[0].text == text


def test_a_page_gives_its_article(read_file):
    menu = "".join(f"<li><a href=/{n}>Menu item</a>" for n in range(50))
    page = f"""<div class=menu><ul>{menu}</ul></div><div class=post>{"<p>The moon pulls the sea." * 20}
        <figure><figcaption><ruby>潮<rt>shio</ruby></figcaption></figure></div>
        <div id=sidebar><p>Archives</div><div id=comments><p>First!</div>"""
    assert set(read_file("a.html", page)[0].text.split()) == {"The", "moon", "pulls", "the", "sea.", "潮"}


def test_pieces_give_the_words_of_the_whole(monkeypatch):
    rng = random.Random(0)
    blocks = ["<p>a<b>é</b>", "<script>'<p>x'</script>", "<!-- <p>y -->", "<table><tr><td>b<td>c<tr><td>d<td>e</table>"]
    page = "".join(rng.choices(blocks, k=300)).encode()
    source = "\n\n".join(rng.choices(["é [a](link)", "```\n<!-- b\n\nc\n\n<script>\n```", "- d\n- e"], k=300)).encode()
    whole = webpage.everything(page).text.split(), markup.markdown(source).text.split()
    monkeypatch.setattr(webpage, "PIECE_TAGS", 5)
    monkeypatch.setattr(markup, "PIECE_BYTES", 50)
    assert (webpage.everything(page).text.split(), markup.markdown(source).text.split()) == whole
