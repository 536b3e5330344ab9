import gc
import os

from hypothesis import HealthCheck, settings

# Several test processes share the cores, and the rivals' threads would spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("MPLBACKEND", "agg")
# The libraries under comparison hold millions of objects, which the collector would visit again and again.
gc.set_threshold(50_000)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
