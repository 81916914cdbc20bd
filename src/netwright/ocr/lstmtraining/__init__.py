"""What `lstmtraining` and `lstmeval` do, with their files, counters and error rates."""
