# make install PREFIX=DIR [DESTDIR=DIR]  build and install
# make dist [DIST=DIR]                   pack the same, to unpack anywhere
# make check-git-install                 try cargo's ways to get adio by URL: two fresh builds, so `test` leaves it out
#
# With BUILT=DIR, install and dist take the library and the commands from there and build nothing.

PREFIX ?= /usr/local
DIST ?= dist

.PHONY: install dist check-git-install

install: $(if $(BUILT),,build)
	packaging/install.sh "$(or $(BUILT),$(BUILD))" "$(PREFIX)"

dist: $(if $(BUILT),,build)
	packaging/dist.sh "$(or $(BUILT),$(BUILD))" "$(DIST)"

check-git-install:
	packaging/check-git-install.sh "$(MPIEXEC)"
