"""Check the laws that any fit must obey, and print each breach. The exit status is 1 if there is any."""

import argparse
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.trials.evidence import MAX_COMPARISONS, STANDARD_ERRORS
from benchmarks.trials.laws import CHECKS, LAWS
from benchmarks.trials.run import Verdict, judge_apart
from benchmarks.trials.tables import table_names

N_SCENARIOS = 300


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trials", description=__doc__)
    parser.add_argument("names", nargs="*", help="run only these: a scenario's seed, or a table's package/item")
    parser.add_argument("--scenarios", type=int, default=N_SCENARIOS, metavar="N", help="run the seeds below N")
    parser.add_argument("--tables", type=int, metavar="N", help="run the first N tables, and not all")
    parser.add_argument("--kept-back", action="store_true", help="run the other half of the tables")
    parser.add_argument("--check", action="append", choices=CHECKS, metavar="NAME", help="run only this check")
    parser.add_argument("--jobs", type=int, default=2, metavar="N", help="run N trials at a time")
    return parser.parse_args(arguments)


def print_breaches(verdict: Verdict) -> None:
    if verdict.breaches:
        print(f"{verdict.name}: {verdict.description}")
        for breach in verdict.breaches:
            print(f"  {breach.kind}: {breach.text}")
        print(f"  to repeat: make trials ARGS={verdict.name}\n", flush=True)


def print_summary(verdicts: list[Verdict]) -> None:
    names_by_kind = defaultdict(dict)  # The inner dicts are ordered sets.
    for verdict in verdicts:
        for breach in verdict.breaches:
            names_by_kind[breach.kind][verdict.name] = None
    for kind, names in sorted(names_by_kind.items()):
        print(f"{len(names):4}  {kind}: {' '.join(list(names)[:8])}{' ...' * (len(names) > 8)}")
    print()
    for number, law in LAWS.items():
        print(
            f"{sum(len(names) for kind, names in names_by_kind.items() if f'law {number},' in kind):4}  {number}. {law}"
        )
    n_comparisons = sum(verdict.n_comparisons for verdict in verdicts)
    seconds = sum(verdict.cpu_seconds for verdict in verdicts)
    print(
        f"\n{sum(map(len, names_by_kind.values()))} breaches in {len(verdicts)} trials, of {seconds:.0f} CPU seconds."
    )
    print(f"{n_comparisons} comparisons were judged, at {STANDARD_ERRORS:.1f} standard errors.")
    if n_comparisons > MAX_COMPARISONS:
        print(f"That threshold allows for {MAX_COMPARISONS} comparisons, so a narrow breach may be chance.")


def main(arguments: list[str] | None = None) -> int:
    given = parse(arguments)
    names = given.names or [
        *map(str, range(given.scenarios)),
        *(table_names(kept_back=given.kept_back)[: given.tables] if given.tables != 0 else []),
    ]
    verdicts = []
    with ThreadPoolExecutor(given.jobs) as threads:
        for verdict in threads.map(partial(judge_apart, checks=given.check or list(CHECKS)), names):
            print_breaches(verdict)
            verdicts.append(verdict)
    print_summary(verdicts)
    return int(any(verdict.breaches for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
