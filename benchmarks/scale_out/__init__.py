"""Workers that share PostgreSQL and Redis. Run it with `python -m benchmarks.scale_out`."""
