"""The manual: its links, its generated pages, and its recipes' own commands."""

import json
import re
import runpy
import shlex
import subprocess

import pytest

from dbn.recipe import Recipe
from nearkin.settings import about
from tests.servers import free_port
from tests.support import NEARKIN, ROOT, environment

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
TICKETS = """Ticket,Subject,Description,Created,Tenant,Requester
1001,Cannot reset my password,The reset mail never comes.,2026-03-01,acme,ada@example.com
1002,Cannot reset my password,The reset link has expired.,2026-03-02,globex,bob@example.com
1007,Locked out,No letter arrives in the inbox.,2026-03-03,acme,cy@example.com
1020,Passport scan,Its upload is slow.,2026-03-04,globex,di@example.com
1042,Password mail is missing,I asked for a reset twice.,2026-03-05,acme,eve@example.com
"""


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose(page))
    }


def links(page):
    for link in re.findall(r"\]\(([^):]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), target


def test_every_page_can_be_reached_from_the_readme():
    reached = [ROOT / "README.md"]
    for page in reached:
        reached += {target for target, _ in links(page) if target.suffix == ".md"} - set(reached)
    assert set(PAGES[2:]) <= set(reached)


def test_the_generated_pages_are_current():
    for page, text in runpy.run_path(str(ROOT / "ops/docs/build.py"))["pages"]().items():
        assert page.read_text() == text, "run `make docs`"


def test_the_described_sizes_are_those_of_the_recipes():
    usual, classic = Recipe.named(), Recipe.named("classic")
    assert about("vocabulary").default == f"{usual.vocabulary}; {classic.vocabulary} if classic"
    assert about("layers").default == "-".join(map(str, usual.layers))
    assert (about("dimensions").default, about("bits").default) == (str(usual.dimensions), str(usual.bits))


@pytest.fixture
def follow(tmp_path):
    """Runs the commands under a heading in one shell, among the given files. Gives the output of each block."""

    def follow(heading, files):
        for name, text in (files | {"bin/nearkin": f'#!/bin/sh\nexec {shlex.join(NEARKIN)} "$@"'}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        (tmp_path / "bin/nearkin").chmod(0o755)
        recipe = (ROOT / "docs/recipes.md").read_text().split(f"## {heading}\n")[1].partition("\n## ")[0]
        script = ["PATH=$PWD/bin:$PATH", "trap '[ -z $! ] || { kill $!; wait; }' EXIT"]
        for block in re.findall(r"(?s)```sh\n(.*?)```", recipe):
            script += [block, r"printf '\f'"]
            if block.endswith("&\n"):
                script += ["curl -so /dev/null --retry 120 --retry-delay 1 --retry-all-errors -f localhost:8400/readyz"]
        port = free_port()
        done = subprocess.run(
            ["bash", "-ec", "\n".join(script).replace(":8400", f":{port}")],
            env=environment(port=port, metrics_port=0) | {"no_proxy": "localhost"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
        return done.stdout.split("\f")[:-1]

    return follow


def test_the_static_site_recipe(follow, tmp_path):
    posts = {"rye": "rye starter loaf", "spelt": "spelt starter loaf", "tides": "moon sea", "_index": "loaf"}
    files = {f"content/posts/{name}.md": f"---\ntitle: {name}\n---\n{text}" for name, text in posts.items()}
    files["content/posts/secret.md"] = "+++\ndraft = true\n+++\nrye starter loaf, again"
    follow("Related posts for a static site", files)
    lines = map(json.loads, (tmp_path / "related.jsonl").read_text().splitlines())
    related = {line["id"]: [hit["id"] for hit in line["related"]] for line in lines}
    assert related.keys() == {"/posts/rye.md", "/posts/spelt.md", "/posts/tides.md"}
    assert related["/posts/rye.md"][0] == "/posts/spelt.md"
    assert "/posts/secret.md" not in str(related)


def test_the_help_desk_recipe(follow):
    commands, _, reply = follow("Duplicate tickets for a help desk", {"tickets.csv": TICKETS})
    # 1007 shares no word with the others, so only the pick can bring it.
    assert [line.split()[1] for line in commands.splitlines()] == ["1001", "1001", "1042", "1007"]
    hits = json.loads(reply)["related"]
    assert [hit["id"] for hit in hits] == ["1001", "1042", "1007"]
    assert hits[0]["meta"] == {"tenant": "acme", "created": "2026-03-01"}


def test_the_product_manual_recipe(follow):
    pages = {"accounts": "Change your password under Settings.", "printing": "Change a paper tray."}
    files = {f"html/{name}.html": f"<title>{name}</title><p>{text}" for name, text in pages.items()}
    (output,) = follow("Search in a product manual", files)
    correction, first, _ = output.splitlines()
    assert correction == "searched for password in place of pasword"
    assert first.split()[1] == "/manual/accounts.html"
