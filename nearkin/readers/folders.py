"""Which files of a folder are read, and as what type."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from nearkin.readers.source import Refusal, Skipped

_HIDDEN = (".", "~$")  # the second is Office's lock file
_TOOLS_FOLDERS = {
    "node_modules",
    "bower_components",
    "jspm_packages",
    "site-packages",
    "__pycache__",
    "__MACOSX",
    "_site",
}
_TOOLS_MARKS = {"pyvenv.cfg", "CACHEDIR.TAG"}
_TOOLS = "a folder of packages, a build or a cache: name it to add it"


def walk(folder: str, exclude: Sequence[str] = ()) -> Iterator[str | Refusal | Skipped]:
    """The paths of regular files, in order of name. A pattern matches a name, or a path within the folder."""
    patterns = [pattern.removeprefix("./").rstrip("/") for pattern in exclude]
    pending: list[tuple[os.DirEntry[str] | None, str]] = [(None, "")]
    while pending:
        entry, within = pending.pop()
        path = entry.path if entry else folder
        if entry and any(fnmatchcase(form, each) for each in patterns for form in (entry.name, within, within[1:])):
            continue
        try:
            if entry and entry.is_symlink():
                # A link in an unpacked upload could point at any private file of this machine.
                yield Skipped(shown(path), "a link: name it to add it")
            elif entry and not entry.is_dir():
                yield path if entry.is_file() else Skipped(shown(path), "not a regular file")
            elif entry and entry.name in _TOOLS_FOLDERS:
                yield Skipped(shown(path), _TOOLS)
            else:
                children = sorted(os.scandir(path), key=lambda child: child.name, reverse=True)
                if entry and any(child.name in _TOOLS_MARKS for child in children):
                    yield Skipped(shown(path), _TOOLS)
                else:
                    pending += ((c, f"{within}/{c.name}") for c in children if not c.name.startswith(_HIDDEN))
        except OSError as error:
            yield Refusal(shown(path), f"cannot be read: {error.strerror}")


def without_gz(path: str) -> Path:
    return Path(path[:-3] if path.lower().endswith(".gz") else path)


def suffix_of(path: str) -> str:
    return without_gz(path).suffix.lower()


def shown(path: str) -> str:
    """A file's name may hold bytes that cannot be printed."""
    return path.encode(errors="backslashreplace").decode()
