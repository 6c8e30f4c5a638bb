# make demo          compare the host's MPI-IO, adio, and adio with its cache
# make demo-cluster  the same on two nodes over GlusterFS
# make test          run every test that needs no server, on Debian's MPICH and Open MPI
# make test-cluster  run the tests between nodes on GlusterFS, MooseFS and a slow store
# make test-nfs      run them on NFS 3 and 4.2, with MPICH in an emulated machine
# make test-perfetto load a timeline in Perfetto's trace processor, which micromamba installs
# make test-scale    simulate a collective call of 100,000 ranks on 1,000 nodes
# make test-kills    kill and restart a job on three nodes, ROUNDS=1000 times
# make test-install  run `make demo` in a fresh clone, and install from its URL with cargo: all release builds
# make fuzz          fuzz the readers of the journal, its extents and the mark for FUZZ_SECONDS=600, with cargo-fuzz
# make lint          check format, lints, types and the API's documentation
# make test-host     run the conformance cases on the MPI that MPICC names
#
# Each target first installs the Debian packages that it misses. The nodes are namespaces, made as root or through sudo.
# MPIS=mpich narrows test and test-cluster to one MPI, and ONLY=gluster:: the tests between nodes to those so named.

CARGO ?= cargo
DEBIAN_MPIS := mpich openmpi
MPIS ?= $(DEBIAN_MPIS)

# A site's own MPI goes before the system's. Without any, scripts/setup installs MPICH.
installed = $(foreach command,$1,$(if $(shell command -v $(command)),$(command)))
SITE_MPICC := $(filter-out /usr/bin/% /bin/%,$(shell command -v mpicc))
MPICC ?= $(firstword $(SITE_MPICC) $(call installed,$(DEBIAN_MPIS:%=mpicc.%) mpicc) mpicc.mpich)
MPICC := $(MPICC)
MPIEXEC ?= $(patsubst %$(notdir $(MPICC)),%$(subst mpicc,mpiexec,$(notdir $(MPICC))),$(MPICC))

# Each MPI has its own build: target/mpich for mpicc.mpich, target/opt-mpi for /opt/mpi/bin/mpicc.
CARGO_TARGET_DIR ?= target/$(subst /,-,$(patsubst /%,%,$(MPICC:%/bin/mpicc=%)))
CARGO_TARGET_DIR := $(subst target/mpicc.,target/,$(CARGO_TARGET_DIR))
BUILD = $(CARGO_TARGET_DIR)/release
export MPICC CARGO_TARGET_DIR

# Lets Open MPI run in a container: as root, and on few cores.
export OMPI_ALLOW_RUN_AS_ROOT = 1
export OMPI_ALLOW_RUN_AS_ROOT_CONFIRM = 1
export OMPI_MCA_rmaps_base_oversubscribe = 1

DEMO_ARGS ?= --compare
AT_SCALE := a_hundred_thousand_ranks
TOOLS := target/tools/bin
CHECKS := $(foreach check,test test-cluster test-perfetto clippy,$(DEBIAN_MPIS:%=$(check)-%)) test-nfs-mpich

.PHONY: build demo demo-cluster setup test test-cluster test-nfs test-perfetto test-scale test-kills fuzz test-host lint clean $(CHECKS)
.NOTPARALLEL:

build:
	@scripts/setup build
	$(CARGO) build --release --locked

demo:
	@scripts/setup build
	$(if $(BUILT),,$(CARGO) build --release --locked --package adio-benchmarks)
	$(MPIEXEC) -n 2 $(or $(BUILT),$(BUILD))/coll_perf $(DEMO_ARGS)

demo-cluster:
	@scripts/setup build
	@scripts/setup cluster
	$(CARGO) build --release --locked --package adio-benchmarks
	tests/cluster/cluster --store gluster --nodes 2 \
	    timeout 900 launch "$$(command -v $(MPIEXEC))" node0:2,node1:2 . $(abspath $(BUILD))/coll_perf $(DEMO_ARGS)

setup:
	@scripts/setup test

test: $(MPIS:%=test-%)
test-cluster: $(MPIS:%=test-cluster-%)
test-nfs: test-nfs-mpich
test-perfetto: $(MPIS:%=test-perfetto-%)

$(CHECKS): override MPICC = mpicc.$(lastword $(subst -, ,$@))
# One folder serves both: a change of MPI rebuilds only what depends on it.
lint $(CHECKS): override CARGO_TARGET_DIR = target/checks
lint: override MPICC = mpicc.$(lastword $(DEBIAN_MPIS))

# A narrower choice of targets would build the dependencies again, with other features.
BUILD_TESTS = $(CARGO) build --locked --workspace --all-targets
PREBUILT = $(CARGO_TARGET_DIR)/debug
RUN_TESTS = ADIO_TEST_PREBUILT=$(PREBUILT) $(CARGO) test --locked --no-fail-fast --workspace

$(DEBIAN_MPIS:%=test-%): setup
	$(BUILD_TESTS)
	$(RUN_TESTS)

# sudo asks for its password here, and not in several tests at once.
$(DEBIAN_MPIS:%=test-cluster-%): setup
	@scripts/setup cluster
	$(BUILD_TESTS)
	@[ "$$(id -u)" = 0 ] || sudo true
	$(RUN_TESTS) --tests -- --ignored --skip nfs:: --skip perfetto:: --skip $(AT_SCALE) $(ONLY)

# The emulated machine is too slow for a library that is not optimised.
test-nfs-mpich: PREBUILT = target/mpich/release
test-nfs-mpich: setup
	@scripts/setup nfs
	$(CARGO) build --release --locked --target-dir target/mpich
	$(BUILD_TESTS)
	$(RUN_TESTS) --tests -- --ignored --skip cluster:: --skip perfetto:: --skip $(AT_SCALE) $(ONLY)

$(DEBIAN_MPIS:%=test-perfetto-%): setup
	@scripts/setup perfetto
	$(BUILD_TESTS)
	$(RUN_TESTS) --tests -- --ignored perfetto::

test-scale:
	$(CARGO) test --release --locked --package adio-twophase --lib -- --ignored --nocapture $(AT_SCALE)

ROUNDS ?= 1000
test-kills:
	ADIO_TEST_ROUNDS=$(ROUNDS) $(MAKE) test-cluster MPIS=$(firstword $(MPIS)) ONLY=campaign::

# The readers are safe code, so they need no sanitizer and no nightly compiler. Findings go to seeds/, which the tests read.
FUZZ_SECONDS ?= 600
fuzz:
	$(CARGO) install --locked --root target/tools cargo-fuzz
	mkdir -p target/fuzz/corpus
	cd drivers/cache && CARGO_TARGET_DIR=$(abspath target/fuzz) $(abspath $(TOOLS))/cargo-fuzz run --sanitizer none readers \
	    $(abspath target/fuzz/corpus) fuzz/seeds -- -max_total_time=$(FUZZ_SECONDS) -max_len=1024 -artifact_prefix=fuzz/seeds/

# Not every mpicc gives its programs a path to its libraries.
test-host: export LD_RUN_PATH = $(abspath $(dir $(shell command -v $(MPICC)))../lib)
test-host:
	$(CARGO) test --locked --package adio-tests --test suite -- conformance:: model::

lint: $(DEBIAN_MPIS:%=clippy-%) $(TOOLS)/ruff
	$(CARGO) fmt --all --check
	rustfmt --check drivers/cache/fuzz/src/*.rs
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --locked --workspace --no-deps --lib
	python3 scripts/import_cycles.py
	$(TOOLS)/ruff check
	$(TOOLS)/ruff format --check
	git ls-files '*.py' ':!tests' | xargs -r $(TOOLS)/mypy --strict --ignore-missing-imports --cache-dir target/mypy
	git grep -lE '^#!.*\b(ba)?sh$$' -- ':!*.md' ':!*.rs' | xargs shellcheck

$(DEBIAN_MPIS:%=clippy-%): setup
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings

$(TOOLS)/ruff: scripts/lint-requirements.txt
	@scripts/setup lint
	python3 -m venv $(dir $(TOOLS))
	$(TOOLS)/pip install --quiet --requirement $<
	@touch $@

clean:
	rm -rf target dist

-include packaging/install.mk benchmarks/bench.mk
