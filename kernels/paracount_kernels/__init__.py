"""Integer-exact image kernels that give the same bits on a CPU and on a CUDA device."""
