"""The child's program. Drivers print, even as they load, so the answers first get a pipe of their own."""

import os
import sys

if __name__ == "__main__":
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    from netwright.opencl.driver import serve

    serve(sys.stdin.buffer, answers, float(sys.argv[1]))
