"""What all kernels share: threads, memory, arithmetic, constants and the record of a node."""
