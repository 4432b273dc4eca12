"""Measurements. Each module runs as `python -m benchmarks.NAME`; `python -m benchmarks` runs them all."""
