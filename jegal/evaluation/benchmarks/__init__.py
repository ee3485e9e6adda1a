"""The AVS and GRW benchmarks: their lists, and scores beside controls. See docs/benchmarks.md."""
