"""Studies and benchmarks. Each module has a `Config` and a `run`, and a file in `configs/`."""
