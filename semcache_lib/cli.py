"""The `semcache` command. Each subcommand imports what it needs when it runs, so --help is instant."""

import argparse
import ast
import logging
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from .errors import SemcacheError, whole_number

FILE_COLUMNS = ("text", "label", "time", "scope", "cost", "response", "vector")


def book_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workloads", type=listed(str), default=[], metavar="A,B", help="catalog names or files")
    add("--limit", type=int, metavar="N", help="use each workload's first N requests")
    add(
        "--only", type=listed(str), action="extend", default=[], metavar="NAME", help="build only these pages"
    )
    add("--parameter", action="append", default=[], metavar="K=V", help="set a notebook parameter")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="write DIR/html (default: _build; with --only, _build/preview)",
    )
    add("--serve", action="store_true", help="then serve the site, to this machine only")
    add("--show-text", action="store_true", help="let the site show private workloads' queries")


def book(args: argparse.Namespace) -> None:
    """Run the notebooks and build the site."""
    from .publish.site import build_site

    out = args.out or Path("_build", "preview" if args.only else "")
    parameters = dict(map(_parameter, args.parameter))
    site = build_site(out, args.workloads, args.limit, args.only, parameters, args.show_text)
    print(f"The book is at {site / 'index.html'}")
    if args.serve:
        from .publish.serve import serve_site

        serve_site(site)


def lab_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Other options, such as --no-browser and --port, go to JupyterLab."
    parser.set_defaults(passed_on=[])


def lab(args: argparse.Namespace) -> None:
    """Open the notebooks in JupyterLab."""
    from .publish.serve import open_lab

    open_lab(args.passed_on)


def sweep_options(parser: argparse.ArgumentParser) -> None:
    add, threshold = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("workloads", nargs="+", metavar="WORKLOAD", help="a catalog name or a file")
    add("--out", type=Path, required=True, metavar="FILE", help="the table to write: .csv or .parquet")
    add("--policies", type=listed(str), metavar="A,B", help="default: the paper's 17")
    threshold("--distances", type=listed(float), metavar="D,D", help="L2 thresholds (default: 0.5,0.7,0.9)")
    threshold("--cosines", type=listed(float), metavar="C,C", help="thresholds as cosine similarities")
    add("--capacities", type=listed(int), metavar="N,N", help="default: the paper's fractions of the trace")
    add(
        "--admit", type=listed(str), default=["miss"], metavar="miss|always", help="which requests are stored"
    )
    add("--batch-size", type=int, default=1, metavar="N", help="requests looked up together")
    add("--k", type=int, default=1, help="neighbours returned by a lookup")
    add("--seeds", type=listed(int), default=[0], metavar="N,N", help="one run for each")
    add("--no-resume", dest="resume", action="store_false", help="run again what was finished before")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, whose workers do the work")
    add_load_options(parser)


def sweep(args: argparse.Namespace) -> None:
    """Replay workloads under many policies, thresholds and capacities."""
    check_output(args.out, (".csv", ".parquet"), inputs=args.workloads)
    _check_grid(args)
    from .cluster import connected
    from .publish.results import write_table
    from .simulation.sweep import sweep
    from .workloads.load import load

    grid = ("policies", "distances", "cosines", "capacities", "admit", "batch_size", "k", "seeds", "resume")
    if args.scheduler:
        logging.disable(logging.ERROR)  # Dask logs pages of traceback for a fault that we report in a line
    with connected(args.scheduler) as client:
        traces = [load(workload, **_load_options(args), client=client) for workload in args.workloads]
        for trace in traces:
            _say_how_read(trace, trace.origin.notes)
        table = sweep(traces, **{name: getattr(args, name) for name in grid}, client=client)
    write_table(table, args.out)
    skipped = (table["not_run"].fillna("") != "").sum()
    print(
        f"Wrote {len(table):,} rows to {args.out}"
        + (f"; {skipped:,} say why they were not run" * bool(skipped))
    )


def advise_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("log", metavar="LOG", help="a file of requests, or a catalog name")
    add("--out", type=Path, required=True, metavar="FILE", help="the report to write: .html")
    add("--json", type=Path, metavar="FILE", help="also write the decision as JSON")
    add("--max-false-hits", default="2%", metavar="SHARE", help="of hits on reworded queries (default: 0.02)")
    add("--marks", type=Path, metavar="SHEET", help="a sheet of hit pairs that you have marked")
    add("--sheet", type=Path, metavar="FILE", help="write pairs to mark (with no labels: beside the report)")
    add(
        "--pairs",
        type=int,
        metavar="N",
        help="the sheet's pairs in each band (default: what the budget needs)",
    )
    add("--ttl", metavar="TIME", help="entries expire after this long, as in 90s, 30m, 1h or 7d")
    add("--sliding", action="store_true", help="a hit renews its entry's TTL")
    add("--capacity", type=int, metavar="N", help="entries, if the size is already settled")
    add("--policies", type=listed(str), metavar="A,B", help="default: LRU,LFU,FIFO,Random,SphereLFU")
    add("--no-text", action="store_true", help="leave queries out of the report")
    add_load_options(parser)


def advise(args: argparse.Namespace) -> None:
    """Say whether a semantic cache is safe for a log, and with what settings."""
    for path, suffixes in ((args.out, (".html", ".htm")), (args.json, (".json",)), (args.sheet, (".csv",))):
        if path:
            check_output(path, suffixes, inputs=[args.log])
    from .analysis.advice.advice import advise

    names = ("max_false_hits", "marks", "pairs", "ttl", "sliding", "capacity", "policies")
    advice = advise(args.log, **{name: getattr(args, name) for name in names}, **_load_options(args))
    _say_how_read(advice.trace, advice.notes)
    sheet = None
    wanted = args.sheet or args.pairs or (advice.rule is None and advice.trace.texts)
    if wanted and len(advice.sample):
        sheet = advice.write_sheet(args.sheet or args.out.with_name(f"{args.out.stem}-sheet.csv"))
    advice.write_report(args.out, show_text=not args.no_text, sheet=sheet)
    if args.json:
        advice.write_json(args.json)
    print(f"{advice}\n\nWrote {', '.join(str(path) for path in (args.out, args.json, sheet) if path)}")


def fetch_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help="default: what `semcache book` needs"
    )
    parser.add_argument("--model", metavar="NAME", help="the embedding model")


def fetch(args: argparse.Namespace) -> None:
    """Download and embed ahead, for work offline."""
    from .storage import cache_folder
    from .workloads.load import fetch

    names = args.workloads or ["demo"]
    fetch(names, args.model)
    print(f"Ready for work offline: {', '.join(names)}, in {cache_folder()}")


def cache_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--clear",
        nargs="*",
        metavar="KIND",
        help="delete downloads, embeddings, graphs or runs (default: all)",
    )


def cache(args: argparse.Namespace) -> None:
    """Show the size of the cache folder, or clear it."""
    from .storage import cache_folder, cache_sizes, clear_cache

    sizes = cache_sizes()
    if args.clear is not None:
        clear_cache(args.clear)
        before, sizes = sizes, cache_sizes()
        print(f"Freed {(sum(before.values()) - sum(sizes.values())) / 1e6:,.1f} MB.")
    print(cache_folder(make=False))
    for kind, size in (sizes | {"total": sum(sizes.values())}).items():
        print(f"  {kind:<10} {size / 1e6:>10,.1f} MB")


# A subcommand is a function, whose docstring is its help, and a function that adds its options.
COMMANDS = [
    (book, book_options),
    (lab, lab_options),
    (sweep, sweep_options),
    (advise, advise_options),
    (fetch, fetch_options),
    (cache, cache_options),
]


def listed(convert: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    """An option's type, for values separated by commas."""

    def parse(text: str) -> list[Any]:
        with suppress(ValueError):
            if values := [convert(item.strip()) for item in text.split(",") if item.strip()]:
                return values
        kind = "whole numbers" if convert is int else "numbers" if convert is float else "names"
        raise argparse.ArgumentTypeError(f"expected {kind} separated by commas, not {text!r}")

    return parse


def add_load_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading workloads")
    group.add_argument("--limit", type=int, metavar="N", help="use the first N requests")
    group.add_argument("--model", metavar="NAME", help="the embedding model (default: all-MiniLM-L6-v2)")
    for kind in FILE_COLUMNS:
        group.add_argument(f"--{kind}-column", metavar="C", help=f"a file's column of {kind}s")


def _load_options(args: argparse.Namespace) -> dict[str, Any]:
    names = ["limit", "model", *(f"{kind}_column" for kind in FILE_COLUMNS)]
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _say_how_read(trace: Any, notes: Sequence[str]) -> None:
    print(" ".join([f"{trace.origin.title}: {len(trace):,} requests.", *notes]), file=sys.stderr)


def check_output(path: Path, suffixes: Sequence[str], inputs: Sequence[str] = ()) -> None:
    """Refuse, before any slow work, a path that cannot be written or that would replace an input."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise SemcacheError(f"Cannot write {path}. Name a file that ends in {' or '.join(suffixes)}.")
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise SemcacheError(f"{path} is also an input, and would be replaced. Name another file.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise SemcacheError(
            f"Cannot write in {path.parent}: {error.strerror}. Name another folder."
        ) from None


def _check_grid(args: argparse.Namespace) -> None:
    """What `sweep` would refuse, but before any embedding."""
    from .policies.base import checked_admit
    from .policies.registry import policy
    from .units import resolve_distance

    for distance in args.distances or []:
        resolve_distance(distance, None)
    for cosine in args.cosines or []:
        resolve_distance(None, cosine)
    for capacity in args.capacities or []:
        whole_number("capacity", capacity)
    for seed in args.seeds:
        whole_number("seed", seed, least=0)
    whole_number("--batch-size", args.batch_size)
    whole_number("--k", args.k)
    for mode in args.admit:
        checked_admit(mode)
    for name in args.policies or []:
        policy(name)


def _parameter(setting: str) -> tuple[str, Any]:
    """NAME=VALUE, where the value is a Python literal, or else YAML such as [LRU, LFU] or a bare word."""
    import yaml

    name, equals, text = setting.partition("=")
    if not equals:
        raise SemcacheError(f"--parameter needs NAME=VALUE, not {setting!r}.")
    try:
        return name.strip(), ast.literal_eval(text)
    except (ValueError, SyntaxError):
        try:
            return name.strip(), yaml.safe_load(text)
        except yaml.YAMLError:
            raise SemcacheError(f"Cannot read the value in {setting!r}. Write it as in Python.") from None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="semcache", description="Study, teach and size semantic caches.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for run, add_options in COMMANDS:
        command = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        add_options(command)
    args, unknown = parser.parse_known_args(argv)
    if unknown and "passed_on" not in args:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    args.passed_on = unknown
    if getattr(args, "limit", None) is not None:
        whole_number("--limit", args.limit)
    names = [Path(workload).name for workload in getattr(args, "workloads", [])]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise SemcacheError(f"Two workloads are called {repeated[0]}, so results would mix them. Rename one.")
    return args


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = _parse(argv)
        args.run(args)
    except KeyboardInterrupt:
        return 130
    except (SemcacheError, OSError) as error:
        print("semcache:", *str(error).splitlines(), file=sys.stderr)
        return 1
    except MemoryError:
        print("semcache: Out of memory. Use fewer requests, with --limit.", file=sys.stderr)
        return 1
    return 0
