from hypothesis import HealthCheck, settings

pytest_plugins = [
    "tests.support.services",
    "tests.support.office",
    "tests.support.web",
    "tests.support.browser",
]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
