"""Time the library, and print Markdown for docs/performance.md. Exits with 1 if anything missed or failed.

A part is a module here. The first line of its docstring is its heading, and its `run(options)` yields lines
of Markdown, made with `timing`. `options.share` is 1 unless --sizes asks for a quick trial.
"""

import argparse
import importlib
import os
import platform
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import psutil
from joblib import cpu_count

from semcache_lib.cli import listed

from .timing import FAILED, MISSED

PARTS = ("engine", "live", "embedding", "matrix", "book", "scale", "gpu")
SIZES = [1_000, 10_000, 100_000]


def report(options: argparse.Namespace) -> Iterator[str]:
    yield (
        f"{platform.system()} on {platform.machine()}, {cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, Python {platform.python_version()}; "
        f"load average {psutil.getloadavg()[0]:.1f} at the start."
    )
    for name in options.parts or PARTS:
        try:
            part = importlib.import_module(f"{__package__}.{name}")
            yield f"\n## {str(part.__doc__).splitlines()[0].rstrip('.')} (`{name}`)"
            yield from part.run(options)
        except Exception as error:  # the other parts are still worth their minutes
            traceback.print_exc()
            yield f"\n`{name}` {FAILED}: {error}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"default: {' '.join(PARTS)}")
    add("--sizes", type=listed(int), default=SIZES, metavar="N,N", help="requests; small for a quick trial")
    add("--rows", default="", metavar="TEXT", help="for `matrix`: only the rows whose name has this text")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}. Choose from: {', '.join(PARTS)}")
    options.share = max(options.sizes) / max(SIZES)
    root = str(Path(__file__).parents[1])  # new processes import the parts, from any folder
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of them would compile pandas from its source
    faulty = False
    for line in report(options):
        print(line, flush=True)
        faulty |= MISSED in line or FAILED in line
    return int(faulty)


if __name__ == "__main__":
    sys.exit(main())
