"""The worker dyno: RQ workers together with rq-scheduler. The same as `postbook worker`."""

import sys

from webapp.cli import main

if __name__ == "__main__":
    main(["worker", *sys.argv[1:]])
