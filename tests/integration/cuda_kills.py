"""On a GPU: examples/cuda ends byte-equal after random kills.  cuda_kills.py PROGRAM"""

import sys

from kills import check_exact_resume

check_exact_resume(lambda logdir: [sys.argv[1], logdir], kills=10)
