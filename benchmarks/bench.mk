# make bench  time adio beside ROMIO and OMPIO; BENCH_ARGS=--help lists the options

BENCH_PEERS ?= $(DEBIAN_MPIS:%=mpicc.%)

.PHONY: bench
bench: setup
	$(CARGO) bench --locked --package adio-benchmarks --bench compare -- \
	    --peers $(BENCH_PEERS) --output $(abspath $(CARGO_TARGET_DIR))/bench $(BENCH_ARGS)
