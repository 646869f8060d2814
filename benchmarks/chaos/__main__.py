"""python -m benchmarks.chaos"""

import argparse
import sys
import time

from benchmarks.chaos.storm import Plan, run


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description="Postbook's chaos run.")
    for name, default in Plan._field_defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    plan, began = Plan(**vars(parser.parse_args())), time.monotonic()
    if min(plan.kills, plan.workers) < 1 or plan.mails < 100 * plan.kills:
        parser.error("give at least one worker, one kill, and 100 mails for each kill")
    verdict = run(plan)
    for name, figure in verdict.figures.items():
        print(f"{figure:>8,}  {name}")
    print(f"{round(time.monotonic() - began):>8,}  seconds")
    print("\n".join(verdict.breaches[:50]) or "Every guarantee held.")
    sys.exit(bool(verdict.breaches))


main()
