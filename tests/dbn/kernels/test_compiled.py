import os
import subprocess
import sys

import pytest

KERNEL = "from dbn.kernels.compiled import kernel\n{imports}\n@kernel\ndef {name}():\n    return {value}\n"
CALLER = KERNEL.format(imports="from far.away.callee import inner", name="outer", value="inner()")
REPORT = "from near.caller import outer; print(outer(), 'cached' if outer.stats.cache_hits else 'compiled')"


@pytest.mark.parametrize(
    ("imports", "value"),
    [
        ("from far.constants import (\n    OTHER,\n    VALUE,\n)", "VALUE"),
        ("from far import constants as numbers", "numbers.VALUE"),
        ("import far.constants", "far.constants.VALUE"),
    ],
)
def test_a_kernel_is_compiled_again_when_anything_that_it_reaches_changes(tmp_path, imports, value):
    def write(name, source):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)

    def run(number):
        write("far/constants.py", f"OTHER, VALUE = 0, {number}")
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, "-c", REPORT], cwd=tmp_path, env=environment, text=True).strip()

    write("near/caller.py", CALLER)
    write("far/away/callee.py", KERNEL.format(imports=imports, name="inner", value=value))
    assert run(1) == "1 compiled"
    write("near/unrelated.py", "")
    assert [run(1), run(2)] == ["1 cached", "2 compiled"]
