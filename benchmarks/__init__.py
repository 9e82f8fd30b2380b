"""Measurements. Run one with `python -m benchmarks.NAME`, on an idle machine."""
