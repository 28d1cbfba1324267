import pytest

from nearkin.readers import read
from nearkin.readers.mapping import Mapping
from nearkin.settings import Settings


@pytest.fixture
def read_file(tmp_path, monkeypatch):
    """Save the content under a name in the current directory, and give all that the reader yields."""
    monkeypatch.chdir(tmp_path)

    def read_file(name, content, need_id=True, encoding=None, **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read([name], Mapping.from_settings(Settings(**settings)), need_id=need_id, encoding=encoding))

    return read_file
