"""The loss's kernels. `lattice` has the mathematics, which `cpu` and `gpu` each spread out."""
