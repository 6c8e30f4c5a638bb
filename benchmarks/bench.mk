# make bench          time adio beside ROMIO and OMPIO on one machine
# make bench-cluster  the same between two nodes, on GlusterFS, MooseFS and a slow store
# make bench-statistics  count what the statistics cost a call, while off and while on
#
# BENCH_ARGS=--help lists the options. BENCH_LIBRARY=PATH times that libadio_mpi.so, and spares the release build.

BENCH_PEERS ?= $(DEBIAN_MPIS:%=mpicc.%)

ifdef BENCH_LIBRARY
# The program that starts the runs needs no speed, so it shares the tests' build.
COMPARE = $(CARGO) test --locked --target-dir target/checks --workspace --bench compare -- \
    --library $(abspath $(BENCH_LIBRARY))
else
COMPARE = $(CARGO) bench --locked --package adio-benchmarks --bench compare --
endif
COMPARE += --peers $(BENCH_PEERS) --output $(abspath $(CARGO_TARGET_DIR))/$@

.PHONY: bench bench-cluster bench-statistics
bench: setup
	$(COMPARE) $(BENCH_ARGS)

bench-cluster: setup
	@scripts/setup cluster
	@[ "$$(id -u)" = 0 ] || sudo true
	$(COMPARE) --cluster $(BENCH_ARGS)

bench-statistics:
	@scripts/setup build
	@scripts/setup bench
	$(CARGO) build --release --locked --package adio-mpi --package adio-core --features adio-core/without-statistics
	install -D $(BUILD)/libadio_mpi.so $(BUILD)/$@/without/libadio_mpi.so
	$(CARGO) build --release --locked --package adio-mpi --package adio-core
	$(MPICC) -O2 -Wall -Wextra -Werror -o $(BUILD)/$@/calls benchmarks/statistics/calls.c
	python3 benchmarks/statistics/cost.py $(BUILD)/$@/calls $(BUILD)/libadio_mpi.so $(BUILD)/$@/without/libadio_mpi.so $(BENCH_ARGS)
