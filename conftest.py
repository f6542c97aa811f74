from hypothesis import HealthCheck, settings

# Seeded and quick by default. `--hypothesis-profile=deep` searches long, at random.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "deep", settings.get_profile("seeded"), derandomize=False, max_examples=2000
)
settings.load_profile("seeded")
