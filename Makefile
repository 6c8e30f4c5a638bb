# make demo       compare the host's MPI-IO, adio, and adio with its cache
# make test       run every test on Debian's MPICH and Open MPI
# make lint       check format, lints, types and the API's documentation
# make test-host  run the conformance cases on the MPI that MPICC names
#
# Each target first installs the Debian packages that it misses.

CARGO ?= cargo
DEBIAN_MPIS := mpich openmpi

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
TOOLS := target/tools/bin

.PHONY: build demo setup test test-host lint clean $(DEBIAN_MPIS:%=test-%) $(DEBIAN_MPIS:%=clippy-%)
.NOTPARALLEL:

build:
	@scripts/setup build
	$(CARGO) build --release --locked

demo:
	@scripts/setup build
	$(CARGO) build --release --locked --package adio-benchmarks
	$(MPIEXEC) -n 2 $(BUILD)/coll_perf $(DEMO_ARGS)

setup:
	@scripts/setup test

test: $(DEBIAN_MPIS:%=test-%)

$(DEBIAN_MPIS:%=test-%) $(DEBIAN_MPIS:%=clippy-%): override MPICC = mpicc.$(lastword $(subst -, ,$@))
# One folder serves both: a change of MPI rebuilds only what depends on it.
lint $(DEBIAN_MPIS:%=test-%) $(DEBIAN_MPIS:%=clippy-%): override CARGO_TARGET_DIR = target/checks
lint: override MPICC = mpicc.$(lastword $(DEBIAN_MPIS))

$(DEBIAN_MPIS:%=test-%): setup
	$(CARGO) build --locked --workspace --all-targets
	ADIO_TEST_PREBUILT=$(CARGO_TARGET_DIR)/debug $(CARGO) test --locked --no-fail-fast --workspace

# Not every mpicc gives its programs a path to its libraries.
test-host: export LD_RUN_PATH = $(abspath $(dir $(shell command -v $(MPICC)))../lib)
test-host:
	$(CARGO) test --locked --package adio-tests --test suite -- conformance:: model::

lint: $(DEBIAN_MPIS:%=clippy-%) $(TOOLS)/ruff
	$(CARGO) fmt --all --check
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --locked --workspace --no-deps --lib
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
