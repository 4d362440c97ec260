"""Every workload beside its best peer, worst first: `python -m peers.survey --help`.

It runs `peers.run` with the other arguments, once for each instruction set.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from peers.run import Timing, input_of, is_peer


class Row(NamedTuple):
    warm_ratio: float
    cold_ratio: float
    isa: str
    ours: Timing
    peer: Timing


def timings(isa: str, arguments: list[str]) -> list[Timing]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "timings.json")
        environment = os.environ | ({} if isa == "best" else {"SPELTER_ISA": isa})
        command = [sys.executable, "-m", "peers.run", *arguments, "--json", str(path)]
        subprocess.run(command, env=environment, stdout=sys.stderr, check=False)
        return [Timing(**each) for each in json.loads(path.read_text())]


def rows(isa: str, timed: list[Timing]) -> Iterator[Row]:
    """The peer that is best when warm may not be the one whose first call is."""
    rivals = defaultdict(list)
    for each in timed:
        rivals[each.workload, each.size, input_of(each.engine)].append(each)
    for group in rivals.values():
        peers = [each for each in group if is_peer(each.engine) and each.median]
        for ours in group if peers else ():
            if ours.engine.startswith("spelter") and ours.median and ours.first:
                best = min(peers, key=lambda each: each.median or 0)
                first = min(each.first or 0 for each in peers)
                yield Row((best.median or 0) / ours.median, first / ours.first, isa, ours, best)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--isa", action="append", help="may be repeated; default: best, avx2, 128")
    options, arguments = parser.parse_known_args()
    table, failed = list[Row](), list[Timing]()
    for isa in options.isa or ("best", "avx2", "128"):
        timed = timings(isa, arguments)
        table += rows(isa, timed)
        failed += (each for each in timed if each.error and each.engine.startswith("spelter"))
    heading = f"{'warm':>6}{'cold':>7}  {'workload':<26}{'size':>9} {'isa':<7}{'ours':<17}"
    print(f"{heading}ms, and the best peer")
    for warm, cold, isa, ours, peer in sorted(table, key=lambda row: row.warm_ratio):
        label = f"{ours.workload:<26}{ours.size:>9} {isa:<7}{ours.engine:<17}"
        print(f"{warm:6.2f}{cold:7.2f}  {label}{ours.median:.3f}  {peer.engine} {peer.median:.3f}")
    if table:
        mean = statistics.geometric_mean(row.warm_ratio for row in table)
        behind = sum(row.warm_ratio < 1 for row in table)
        print(
            f"Best peer / ours: {mean:.2f} at the geometric mean; {behind} of {len(table)} behind"
        )
    for each in failed:
        print(f"{each.workload} at {each.size} failed on {each.engine}: {each.error}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
