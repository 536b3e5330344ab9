"""Makes Wine's clock tick as coarsely as that of Windows. Dask waits for it to repeat a time, and would hang."""

import functools
import time

TICK = 1 / 64

time.time = functools.partial(lambda clock: clock() // TICK * TICK, time.time)  # a partial is never bound as a method
