"""`caffe train`: a solver as a task of the shared loop. pycaffe's solvers use the same rules, log and snapshots."""
