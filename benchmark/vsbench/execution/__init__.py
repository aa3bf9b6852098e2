"""Planning trials and running them, here or on Slurm."""
