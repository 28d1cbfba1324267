import os
import subprocess
import sys

CALLEE = "from dbn.compiled import kernel\n@kernel\ndef inner():\n    return {}\n"
CALLER = """
from callee import inner
from dbn.compiled import kernel
@kernel
def outer():
    return inner()
print(outer(), "cached" if outer.stats.cache_hits else "compiled")
"""


def test_a_kernel_is_compiled_once_and_again_when_one_that_it_calls_changes(tmp_path):
    def run(value):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, "caller.py"], cwd=tmp_path, env=environment, text=True).strip()

    (tmp_path / "caller.py").write_text(CALLER)
    assert [run(1), run(1), run(2)] == ["1 compiled", "1 cached", "2 compiled"]
