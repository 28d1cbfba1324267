import os
import shutil

import msgspec
import pytest
import typer

from indexer.store.records import decode_info
from nearkin.schema.errors import BadInput
from tests.support import Role, put
from workers.cli import sync_plan
from workers.cli.sync import sync

PAGES = {"a.md": "---\ndraft: false\n---\nrye", "b.txt": "spelt", "old/c.txt": "wheat", "old/d.txt": "oats"}
IDS = {f"/blog/{name}" for name in PAGES}


def save(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def stored(store):
    return {record.id.decode(): decode_info(record.info).meta for page in store.scan() for record in page}


@pytest.fixture
def site(tmp_path):
    return save(tmp_path / "site", PAGES)


@pytest.fixture
def run(collection, site, capsys):
    """Gives the summary, and keeps the exit code and the output on itself."""

    def run(folder=site, settings=collection, **options):
        with pytest.raises(typer.Exit) as exit:
            sync(settings, str(folder), "/blog/", **options)
        run.code, (run.out, run.err) = exit.value.exit_code, capsys.readouterr()
        return run.err.splitlines()[-1]

    return run


def test_the_prefix_follows_the_folder_and_keeps_patches(run, site, store):
    put(store, [{"id": "/blog.md", "text": "not ours"}])
    save(site, {"node_modules/x/README.md": "x", "env/pyvenv.cfg": "", "env/y.txt": "y", "z.csv": "id,text\n1,z"})
    assert run() == "added 4, updated 0 and deleted 0; 0 unchanged"
    put(store, [{"id": "/blog/a.md", "patch": True, "meta": {"pinned": True}}])
    save(site, {"a.md": "---\ndraft: true\n---\nrye", "cafe\u0301.txt": "barley"})
    (site / "b.txt").unlink()
    before = stored(store)
    run(dry_run=True)
    assert (run.out, stored(store)) == ("update /blog/a.md\nadd /blog/café.txt\ndelete /blog/b.txt\n", before)
    assert run() == "added 1, updated 1 and deleted 1; 2 unchanged"
    assert stored(store).keys() == IDS - {"/blog/b.txt"} | {"/blog/café.txt", "/blog.md"}
    assert stored(store)["/blog/a.md"] == {"draft": True, "pinned": True}


def test_only_what_changed_is_read_from_any_checkout(run, site, store, tmp_path, monkeypatch):
    monkeypatch.setattr(sync_plan, "_SETTLED_NANOSECONDS", -1)
    run()
    other = shutil.copytree(site, tmp_path / "other", copy_function=shutil.copy)
    assert run(other) == "added 0, updated 0 and deleted 0; 4 unchanged"
    with monkeypatch.context() as patched:
        patched.delattr(sync_plan.hashlib, "file_digest")
        assert run(other).endswith("4 unchanged")
    put(store, [{"id": "/blog/b.txt", "text": "someone else's"}, {"id": "/blog/a.md", "deleted": True}])
    assert run(other) == "added 1, updated 1 and deleted 0; 2 unchanged"


def test_what_cannot_be_read_is_not_deleted(run, site, store, monkeypatch):
    run()
    save(site, {"a.md": "---\ndraft: [\n---"})
    (site / "b.txt").unlink()
    (site / "b.txt").symlink_to("/nowhere")
    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scandir(path + "/gone" * path.endswith("old")))
    for _ in range(2):
        assert (run(), run.code) == ("added 0, updated 0 and deleted 0; 0 unchanged, 2 refused", 1)
    assert stored(store).keys() == IDS


@pytest.mark.parametrize("pattern", ["old", "./old/", "/old", "old/*.txt", "**/old", "[cd].txt"])
def test_exclude(run, store, pattern):
    run(exclude=[pattern])
    assert stored(store).keys() == {"/blog/a.md", "/blog/b.txt"}


def test_most_is_deleted_only_when_asked(run, store, tmp_path):
    run()
    unmounted = save(tmp_path / "mount", {"b.txt": "spelt", "new.txt": "x"})
    with pytest.raises(BadInput, match=r"3 of the 4 documents.*--yes"):
        run(unmounted)
    with pytest.raises(BadInput, match="not a folder"):
        run(tmp_path / "absent", yes=True)
    assert stored(store).keys() == IDS
    assert run(unmounted, yes=True) == "added 1, updated 0 and deleted 3; 1 unchanged"


def test_through_kafka(run, site, store, collection, kafka, topic):
    settings = msgspec.structs.replace(collection, kafka=kafka.address, topic=topic)
    with Role("ingest", settings):
        run(settings=settings)
        put(store, [{"id": "/blog/a.md", "patch": True, "meta": {"pinned": True}}])
        save(site, {"a.md": "sourdough"})
        (site / "b.txt").unlink()
        assert run(settings=settings) == "added 0, updated 1 and deleted 1; 2 unchanged"
    assert stored(store) == {"/blog/a.md": {"pinned": True}, "/blog/old/c.txt": None, "/blog/old/d.txt": None}
    assert run(settings=settings).endswith("3 unchanged")
