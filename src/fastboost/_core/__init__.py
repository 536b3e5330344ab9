"""What every layer uses: options, limits, threads, random keys, and sums and exchanges between workers."""
