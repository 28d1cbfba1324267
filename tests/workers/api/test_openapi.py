import subprocess
import sys

from indexer.store.store import Store
from tests.support import Role, make_live, planted, put, small_model

# A schema cannot say that a query has exactly one of `id`, `text` and `like`.
# A write is not searchable at once, unless it waits.
CONFIG = """
[checks]
positive_data_acceptance.enabled = false
negative_data_rejection.expected-statuses = ["4xx"]
use_after_free.enabled = false
ensure_resource_availability.enabled = false

[parameters]
"query.seconds" = 0
"""


def test_schemathesis_finds_nothing(collection, tmp_path):
    with Store(collection) as store:
        make_live(store, small_model())
        put(store, [record | {"id": number} for number, record in enumerate(planted(30))])
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    with Role("serve", collection, write_key="writer", read_key="reader") as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.wait_ready().url}/openapi.json"]
        command += ["--header", "Authorization: Bearer writer", "--seed", "1", "--max-examples", "15"]
        command += ["--phases", "coverage,fuzzing", "--suppress-health-check", "all"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stdout + done.stderr
        assert server.metric("nearkin_http_errors_total") > 100
        assert "Traceback" not in server.log
