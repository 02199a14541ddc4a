# Every target gets the tools that it needs. See docs/building.md.

PKGS ?= ./...
PREFIX ?= /usr/local
# Packages that share memory with C or among goroutines run a second time under the race detector.
RACE_PKGS ?= $(wildcard ./cgo ./archive ./cluster ./internal/loop ./internal/native ./internal/props)
# One package at a time: many tests run whole clusters, whose time-outs a starved machine would trip.
TEST_FLAGS ?= -p 1 -timeout 15m

WITH := scripts/with-tools
DIST = skein-$(shell git describe --tags --always --dirty 2>/dev/null || echo unversioned)-linux-$(shell uname -m)

.PHONY: build native java demo test lint sim mutants chaos fuzz bench dist install clean
.NOTPARALLEL:

build:
	./build.sh

native:
	./build.sh native

java:
	$(WITH) java -- true

demo: build
	bin/demo $(ARGS)

test: native
	REQUIRE_JAVA=true $(WITH) go java network -- go test $(TEST_FLAGS) $(PKGS)
ifeq ($(PKGS),./...)
	REQUIRE_JAVA=true $(WITH) go java -- go test -race $(TEST_FLAGS) $(addsuffix /...,$(RACE_PKGS))
endif

lint: native
	$(WITH) go -- go vet $(PKGS)
	$(WITH) go golangci-lint -- golangci-lint run $(PKGS)

# make sim SEEDS=100000, or FOR=1h. SEED is the first.
sim:
	$(WITH) go -- go test ./internal/sim/clustersim -run '^TestStorm$$' -v -timeout 0 \
		$(if $(SEED),-seed $(SEED)) $(if $(FOR),-for $(FOR)) -seeds $(or $(SEEDS),$(if $(FOR),0,10000))

mutants:
	$(WITH) go -- scripts/mutants

chaos: native
	REQUIRE_JAVA=true $(WITH) go java network -- \
		go test -count 1 -parallel 2 -timeout 0 -v ./interop/chaos -run Chaos -for $(or $(FOR),30m) -seed $(or $(SEED),0) -hold 4s $(ARGS)

fuzz: native
	$(WITH) go -- scripts/fuzz $(or $(FOR),10s) $(PKGS)

bench: build
	$(WITH) cc go -- go build -o bin/ ./interop/bench/...
	$(WITH) go java -- bin/bench $(ARGS)

install: native
	$(WITH) cc cmake go -- packaging/install "$(DESTDIR)$(PREFIX)"

DIST_DIR ?= dist

dist:
	rm -rf "$(DIST_DIR)/$(DIST)"
	$(MAKE) install DESTDIR= PREFIX="$(DIST_DIR)/$(DIST)"
	tar -C "$(DIST_DIR)" --owner=0 --group=0 -czf "$(DIST_DIR)/$(DIST).tar.gz" $(DIST)

clean:
	rm -rf bin build dist third_party/aeron/build
