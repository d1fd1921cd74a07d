"""Load and faults, on loopback. Run it with `python -m benchmarks.load`."""
