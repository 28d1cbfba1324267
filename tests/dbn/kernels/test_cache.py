import os
import subprocess
import sys

import pytest

from dbn.kernels.cache import LEVELS, runnable
from tests.support import ROOT

SOURCE = "from dbn.kernels.compiled import kernel\n@kernel\ndef answer():\n    return {}\n"
REPORT = "from sample import answer; print(answer(), 'cached' if answer.stats.cache_hits else 'compiled')"


def run(folder, report=REPORT, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"PYTHONPATH": str(ROOT)} | variables
    done = subprocess.run([sys.executable, "-Bc", report], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_kernel_runs_with_nowhere_to_keep_it(tmp_path):
    (tmp_path / "sample.py").write_text(SOURCE.format(1))
    (file := tmp_path / "__pycache__").touch()  # even root cannot make a folder there
    assert run(tmp_path, HOME=str(file), XDG_CACHE_HOME=str(file)) == "1 compiled"


def test_loading_a_kernel_imports_none_of_what_compiles_one(tmp_path):
    (tmp_path / "sample.py").write_text("import numpy as np\n" + SOURCE.format("np.searchsorted(np.arange(5), 3)"))
    report = REPORT + "; import sys; print('numba.np.arraymath' in sys.modules)"
    assert [run(tmp_path, report).split() for _ in range(2)] == [["3", "compiled", "True"], ["3", "cached", "False"]]


@pytest.mark.skipif(not runnable(), reason="no level is built for this processor")
def test_a_prebuilt_kernel_is_used_until_its_source_changes(tmp_path):
    (source := tmp_path / "sample.py").write_text(SOURCE.format(1))
    level, prebuilt = LEVELS[name := runnable()[-1]], tmp_path / "kernels"
    run(tmp_path, NUMBA_CACHE_DIR=str(prebuilt / name), NUMBA_CPU_NAME=level.cpu, NUMBA_CPU_FEATURES=level.features)
    os.utime(source, (0, 0))  # as a reproducible image has it
    assert run(tmp_path, NEARKIN_KERNELS=str(prebuilt)) == "1 cached"
    source.write_text(SOURCE.format(2))
    os.utime(source, (0, 0))
    assert run(tmp_path, NEARKIN_KERNELS=str(prebuilt)) == "2 compiled"


def test_no_level_is_chosen_that_needs_a_feature_which_the_processor_lacks():
    for name, level in LEVELS.items():
        assert runnable(level.features.split(","))[0] == name
        for need in level.needs.split():
            assert name not in runnable(
                [each.replace("+", "-") if each == f"+{need}" else each for each in level.features.split(",")]
            )
