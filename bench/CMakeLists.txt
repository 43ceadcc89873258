# Benchmark programs, built only when named as a target.
