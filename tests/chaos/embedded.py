"""What goes wrong on one machine: commands that share a home, and are killed or run out of disk."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from indexer.store import reaper
from indexer.store.store import Store
from nearkin.settings import Settings
from tests.chaos.audit import compare, stored_documents
from tests.chaos.ledger import Version, text_of
from tests.servers import wait_until
from tests.support import NEARKIN, as_lines, environment

_DOCUMENTS = 2500  # more than one batch of `add`
_PATIENCE_SECONDS = 240


class Home(contextlib.ExitStack):
    """It lies on a small disk of its own, where this user may mount one."""

    def __init__(self, seed):
        super().__init__()
        self.chance, self.documents, self.events = random.Random(f"{seed} embedded"), {}, 0
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.path, self._editions = self._scratch / "home", itertools.count()
        self.path.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", self.path]
        self.mounted = subprocess.run(mount, capture_output=True).returncode == 0
        if self.mounted:
            self.callback(subprocess.run, ["umount", "--lazy", self.path], check=True)
        self.settings, self.folder = Settings(home=str(self.path)), self.path / "redis"

    def add(self, prefix, *wrapper):
        """Start an `add` that edits and deletes the ids with this prefix, each once."""
        records, wanted = [], {}
        for id in (f"{prefix}{number}" for number in range(_DOCUMENTS)):
            title, deleted = f"edition{next(self._editions)}", self.chance.random() < 0.2
            records.append(
                {"id": id, "deleted": True} if deleted else {"id": id, "title": title, "text": text_of(title)}
            )
            wanted[id] = None if deleted else Version(title, {})
        self.events += len(records)
        file = self._scratch / f"{prefix}.jsonl"
        file.write_text(as_lines(records))
        command = [*wrapper, *NEARKIN, "add", file, "--no-train"]
        process = subprocess.Popen(command, env=environment(self.settings), stderr=subprocess.PIPE, text=True)
        self.callback(process.kill)
        return process, wanted

    def finish(self, *commands):
        """Returns what each said. No server may stay behind."""
        said = [process.communicate(timeout=_PATIENCE_SECONDS)[1] for process, _ in commands]
        for (process, _), words in zip(commands, said, strict=True):
            failed_well = process.returncode == 1 and words.startswith("nearkin: ") and words.count("\n") == 1
            assert process.returncode in (0, -signal.SIGKILL) or failed_well, words
        self.await_no_server()
        return said

    def audit(self, *commands, in_doubt=False):
        """What a command acknowledged is there. Of what it did not, each document is wholly old or wholly new."""
        with Store(self.settings) as store:
            found = stored_documents(store)
        self.await_no_server()
        states = dict(found)
        for process, wanted in commands:
            acknowledged = process.returncode == 0 and not in_doubt
            self.documents |= {id: new for id, new in wanted.items() if acknowledged or states.get(id) == new}
        compare("the embedded store", found, {id: state for id, state in self.documents.items() if state})

    def await_no_server(self):
        locks = [self.folder / name for name in (reaper.SERVER_LOCK, reaper.REAPER_LOCK)]
        wait_until(lambda: all(reaper.is_free(lock) for lock in locks if lock.exists()), "the server to go")

    def await_writing(self, commands):
        """Until some moment soon after the first write."""
        before = self.written()
        wait_until(
            lambda: self.written() != before or all(process.poll() is not None for process, _ in commands),
            "a write",
            _PATIENCE_SECONDS,
        )
        time.sleep(self.chance.random() / 50)

    def written(self):
        with contextlib.suppress(FileNotFoundError, ValueError):
            return self.log_file.stat().st_size
        return 0

    @property
    def log_file(self):
        return max((self.folder / "appendonlydir").glob("*.incr.aof"), key=lambda file: int(file.name.split(".")[2]))


def kill_commands(home):
    """One of three is left alone, and must succeed."""
    commands = [home.add(prefix) for prefix in "abc"]
    home.await_writing(commands)
    spared = home.chance.choice(commands)[0]
    for process, _ in commands:
        if process is not spared:
            process.kill()
    said = home.finish(*commands)
    assert spared.returncode == 0, said
    home.audit(*commands)


def kill_a_command_as_it_starts_the_server(home):
    command = home.add("a")
    lock = home.folder / reaper.USERS_LOCK
    while command[0].poll() is None and (not lock.exists() or reaper.is_free(lock)):
        time.sleep(0.001)
    time.sleep(home.chance.random() / 30)
    command[0].kill()
    home.finish(command)
    home.audit(command)


def kill_the_server(home):
    with Store(home.settings) as store:
        server = store.redis.server_info()[0]["process_id"]
        commands = [home.add(prefix) for prefix in "ab"]
        home.await_writing(commands)
        os.kill(server, signal.SIGKILL)
    home.finish(*commands)
    home.audit(*commands)


def tear_the_last_write(home):
    """As a power cut would, before the write had been acknowledged."""
    with Store(home.settings) as store:
        store.compact()  # so that the file is not rewritten meanwhile
    command = home.add("a")
    home.finish(command)
    os.truncate(home.log_file, home.chance.randrange(home.written()))
    home.audit(command, in_doubt=True)


def corrupt_the_file(home):
    """The server must not start on part of the data. The file is then put back."""
    with Store(home.settings) as store:
        store.compact()
    home.await_no_server()
    (file,) = (home.folder / "appendonlydir").glob("*.base.rdb")
    whole = file.read_bytes()
    file.write_bytes(whole[:-12] + bytes([whole[-12] ^ 1]) + whole[-11:])
    command = home.add("a")
    (said,) = home.finish(command)
    assert command[0].returncode == 1 and "the server stopped" in said, said
    file.write_bytes(whole)
    home.audit()


def fill_the_disk(home):
    """Without a disk of its own, a limit on the size of files stands in."""
    with Store(home.settings) as store:
        store.compact()
    home.await_no_server()
    room, ballast = home.chance.choice([0, home.chance.randrange(500_000)]), home.path / "ballast"
    with ballast.open("wb") as file:
        if home.mounted:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(home.path).free - room)
    command = home.add("a", *() if home.mounted else ("prlimit", f"--fsize={room + 4096}"))
    (said,) = home.finish(command)
    assert command[0].returncode == 1 and "MB free" in said, said
    ballast.unlink()
    home.audit(command)


EMBEDDED = {
    kill_commands: 3,
    kill_a_command_as_it_starts_the_server: 2,
    kill_the_server: 1,
    tear_the_last_write: 1,
    corrupt_the_file: 1,
    fill_the_disk: 2,
}
