"""python -m benchmarks.chaos.wrong_clock MINUTES COMMAND: `postbook`, on a machine whose clock is this far ahead."""

import sys
import time

import time_machine

from webapp.cli import main

with time_machine.travel(time.time() + 60 * int(sys.argv[1])):
    main(sys.argv[2:])
