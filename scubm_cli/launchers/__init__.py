"""Local and Slurm job arrays, in Kaldi's launcher convention."""
