# make install PREFIX=DIR [DESTDIR=DIR] [MPICC=COMMAND]   builds and installs
# make dist [DIST=DIR] [MPICC=COMMAND]                     packs the same, to unpack anywhere
# BUILT=DIR takes the library and the commands from there, and builds nothing.

PREFIX ?= /usr/local
DIST ?= dist
MPICC ?= mpicc
CARGO ?= cargo
CARGO_TARGET_DIR ?= target

.PHONY: install dist release check-git-install

# Through the environment, so that no path needs quoting.
install dist release check-git-install: export MPICC := $(MPICC)
install dist release: export CARGO_TARGET_DIR := $(CARGO_TARGET_DIR)
install dist: export ADIO_BUILT := $(or $(BUILT),$(CARGO_TARGET_DIR)/release)
install: export PREFIX := $(PREFIX)
dist: export DIST := $(DIST)

release:
	$(CARGO) build --release --locked -p adio-mpi -p adio-cli -p adio-benchmarks

install: $(if $(BUILT),,release)
	packaging/install.sh "$$ADIO_BUILT" "$$PREFIX"

dist: $(if $(BUILT),,release)
	packaging/dist.sh "$$ADIO_BUILT" "$$DIST"

# Two builds from nothing, so `make test` leaves it out.
check-git-install:
	packaging/check-git-install.sh
