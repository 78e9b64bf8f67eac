"""What the tests and the benchmarks share: the chips, the commands, the suite's cases and the simulator."""
