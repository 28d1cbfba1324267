"""The `nearkin` command. Modules here import what is slow inside each command, so that `--help` is quick."""

import gc
import os
import sys

from dbn.errors import ModelError, TrainingError
from nearkin.schema.errors import NearkinError, UnknownDocument

EXIT_UNKNOWN_ID = 3


def main() -> None:
    # numpy's thread pool would spin on other cores at start-up, and only training has matrices that need one.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # torch's threads spin while they wait. Beside a busy server, that makes training many times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    # A batch is thousands of short-lived objects, which the collector would otherwise walk many times over.
    gc.set_threshold(20_000)
    try:
        from workers.cli.app import app

        app()
    except (NearkinError, ModelError, TrainingError, OSError) as error:
        print(f"nearkin: {error}", file=sys.stderr)
        sys.exit(EXIT_UNKNOWN_ID if isinstance(error, UnknownDocument) else 1)
    except ModuleNotFoundError as error:
        sys.exit(
            f"nearkin: this command needs {error.name}: install nearkin with its extras, as `pip install '.[all]'`"
        )
    finally:
        if "triton" not in sys.modules:  # which comes with the teacher, and lists what is not collected as leaks
            gc.freeze()  # or the interpreter would walk everything once more on its way out
