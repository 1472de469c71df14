"""`train`: the run, resuming and progress, with one file for each method of training."""
