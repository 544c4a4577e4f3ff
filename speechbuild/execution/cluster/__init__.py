"""One build on many hosts. `luigid` hands out the tasks, and shared files decide all else."""
