"""What all kernels share: the thread pool, memory, arithmetic, constants and the struct of a tree node."""
