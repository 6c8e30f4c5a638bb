# make install PREFIX=DIR [DESTDIR=DIR]  build and install
# make dist [DIST=DIR]                   pack the same, to unpack anywhere
#
# With BUILT=DIR, install, dist and demo take the library and the commands from there and build nothing.

PREFIX ?= /usr/local
DIST ?= dist

.PHONY: install dist test-install

install: $(if $(BUILT),,build)
	packaging/install.sh "$(or $(BUILT),$(BUILD))" "$(PREFIX)"

dist: $(if $(BUILT),,build)
	packaging/dist.sh "$(or $(BUILT),$(BUILD))" "$(DIST)"

test-install:
	packaging/test-install.sh "$(MPIEXEC)"
