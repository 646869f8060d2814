"""python -m benchmarks.chaos"""

import argparse
import sys
import time

from benchmarks.chaos.storm import Plan, run


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description="Postbook's chaos run.")
    for name, default in Plan._field_defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--serve", action="store_true", help="run on postbook serve with SQLite")
    options, began = vars(parser.parse_args()), time.monotonic()
    serve, plan = options.pop("serve"), Plan(**options)
    if plan.kills < 1 or plan.workers < 3 or plan.mails < 200 * plan.kills:
        parser.error("give at least three workers, one kill, and 200 mails for each kill")
    verdict = run(plan, serve)
    for name, figure in verdict.figures.items():
        print(f"{figure:>8,}  {name}")
    print(f"{round(time.monotonic() - began):>8,}  seconds\n\n   times  longest wait  fault")
    for fault in dict.fromkeys(one.fault for one in verdict.rounds):
        waits = [one.seconds for one in verdict.rounds if one.fault == fault]
        print(f"{len(waits):>8}  {max(waits):>10.1f} s  {fault}")
    print("\n".join(broken := [*verdict.late, *verdict.breaches[:50]]) or "Every guarantee held.")
    sys.exit(bool(broken))


main()
