"""With this folder on PYTHONPATH, every process has the pretend GPU, and so has every rank of a run."""

import pretend_gpu

pretend_gpu.install()
