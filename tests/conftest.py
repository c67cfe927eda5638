from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.plugins"]

# Seeded, and with no deadline, since a first call compiles its kernels.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")
