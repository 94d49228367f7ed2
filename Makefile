# SPDX-License-Identifier: MIT OR Apache-2.0
# The one entry point: sets up, builds, tests and lints. `make help` lists the targets.

HOST_ARCH := $(subst aarch64,arm64,$(shell uname -m))
ARCHES := arm64 x86_64
KERNEL := stock
# A release of Debian's, such as 7.3.8+deb13-arm64, names its architecture.
ARCH ?= $(or $(filter amd64 arm64,$(subst -, ,$(KERNEL))),$(HOST_ARCH))

arch := $(patsubst aarch64,arm64,$(patsubst amd64,x86_64,$(ARCH)))
ifeq ($(filter $(arch),$(ARCHES)),)
$(error unknown ARCH '$(ARCH)': choose x86_64 or arm64)
endif

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:

SDK := scripts/sdk
LOCKED := $(if $(filter true,$(CI)),--locked)
# Sub-makes overlap the single-threaded stretches of a cold set-up.
PARALLEL = $(if $(findstring jobserver,$(MAKEFLAGS)),,-j$(shell nproc))

out := build/$(arch)
kernel_out := $(out)$(if $(filter-out stock,$(KERNEL)),/$(KERNEL))

all: module agent calls host ## The module, the agent, the call counter and the host tool, for ARCH (the default target)
module: $(kernel_out)/rust_profiler.ko ## build/ARCH/rust_profiler.ko
agent: $(out)/rprofd ## build/ARCH/rprofd
calls: $(out)/librprof_calls.a ## build/ARCH/librprof_calls.a and .so
host: build/bin/rprof ## build/bin/rprof
guest: module agent programs test-modules $(out)/rootfs ## All that scripts/vm puts in a guest for ARCH

# Kernel modules

module_sources := Kbuild $(shell find . -path './.*' -prune \
	-o -regex '\./\(benches\|build\|samples\|target\|tests\|tools\)' -prune -o -regex '.*\.\(rs\|c\|h\)' -print)
kbuild = scripts/make/modules $(arch) "$$(cat $(kernel_out)/kdir)"

# Names the kernel tree, and changes only when that does.
$(kernel_out)/kdir: FORCE
	@mkdir -p $(@D)
	@tree=$(if $(KDIR),"$$(realpath -m $(KDIR))",$$(scripts/setup/kernel $(arch) $(KERNEL))/build) && \
		{ [ "$$tree" = "$$(cat $@ 2>/dev/null)" ] || { echo "$$tree" >$@.$$$$ && mv $@.$$$$ $@; }; }

$(kernel_out)/rust_profiler.ko: $(kernel_out)/kdir $(module_sources)
	$(kbuild) . $(kernel_out)/module $(@D)

# The samples' and the tests' modules may use what the profiler exports.
exports = KBUILD_EXTRA_SYMBOLS=$(abspath $(1))/module/Module.symvers

test-modules: $(kernel_out)/modules/.built
$(kernel_out)/modules/.built: $(kernel_out)/rust_profiler.ko $(wildcard samples/module/* tests/modules/*)
	$(kbuild) samples/module $(kernel_out)/sample-objects $(@D) $(call exports,$(kernel_out))
	$(kbuild) tests/modules $(kernel_out)/modules-objects $(@D) $(call exports,$(kernel_out))
	@touch $@

# User space

# Cargo's own list of a binary's sources saves starting Cargo before every boot.
cargo_sources = $(wildcard Cargo.* */Cargo.toml */*/Cargo.toml .cargo/config.toml $(file <build/deps/$(1)))

$(out)/rprofd: $(call cargo_sources,$(arch)/rprofd)
	scripts/make/binary $(arch) board $@ $(LOCKED)

$(out)/librprof_calls.a: scripts/make/calls $(call cargo_sources,$(arch)/librprof_calls)
	scripts/make/calls $(arch) $(@D) $(LOCKED)

build/bin/rprof: $(call cargo_sources,bin/rprof)
	scripts/make/binary host release $@ $(LOCKED)

# tests/programs/flags.mk may set FLAGS_<name> for each program.
program_flags := $(wildcard tests/programs/flags.mk)
include $(program_flags)
vpath %.c samples tests/programs

programs: $(patsubst %.c,$(out)/programs/%,$(notdir $(wildcard samples/*.c tests/programs/*.c)))
$(out)/programs/%: %.c $(program_flags) $(wildcard include/*.h samples/*.h tests/programs/*.h)
	@mkdir -p $(@D)
	$(SDK) $(subst arm64,aarch64,$(arch))-linux-gnu-gcc -O2 -g -pthread -Wall -Werror -Iinclude \
		-o $(@D)/.$*.$$$$ $< $(FLAGS_$*) && mv $(@D)/.$*.$$$$ $@

# Go is a peer, so these are no part of `guest`: `everything` builds them with the other peers.
go_programs := $(patsubst tests/programs/%.go,$(out)/programs/%,$(wildcard tests/programs/*.go))

go-programs: $(go_programs)
$(go_programs): $(out)/programs/%: tests/programs/%.go $(program_flags)
	scripts/make/go-program $(arch) $< $@ $(FLAGS_$*)

$(ARCHES:%=peers-%): peers-%: go-programs-%
$(ARCHES:%=go-programs-%): go-programs-%: sdk
	@$(MAKE) ARCH=$* go-programs

$(out)/rootfs $(out)/rootfs-peers: FORCE
	@mkdir -p $(@D)
	@root=$$(scripts/setup/rootfs $(arch) $(@F))/root && \
		{ [ "$$root" = "$$(readlink $@)" ] || ln -sfn "$$root" $@; }

# Packages

# Both architectures, unless the command line has chosen a board.
chosen := $(KDIR)$(filter-out stock rt previous,$(KERNEL))$(filter-out file,$(origin ARCH))
dist_arches := $(if $(chosen),$(arch),$(ARCHES))

dist: $(dist_arches:%=dist-board-%) ## Board tarballs and Debian packages, in build/dist
	scripts/make/dist-debs $(dist_arches)

$(ARCHES:%=dist-board-%): dist-board-%: sdk
	@$(MAKE) ARCH=$* dist-board

dist-board: $(kernel_out)/kdir ## Only the tarball, for ARCH
	scripts/make/dist-board $(arch) "$$(cat $<)"

# Running

sdk:
	@$(SDK) true

$(ARCHES:%=guest-%): guest-%: sdk
	@$(MAKE) ARCH=$* KDIR= guest

$(ARCHES:%=calls-%): calls-%: sdk
	@$(MAKE) ARCH=$* calls

$(ARCHES:%=peers-%): peers-%: sdk
	@$(MAKE) ARCH=$* build/$*/rootfs-peers

# The groups of scripts/setup/peers that `make test` uses. Any other is fetched when first run.
test_peers := chromium duktape pprof tmux uftrace valgrind

host-peers: sdk
	@scripts/setup/peers $(test_peers) >/dev/null

everything: sdk
	@$(MAKE) $(PARALLEL) $(ARCHES:%=guest-%) host $(ARCHES:%=calls-%) $(ARCHES:%=peers-%) host-peers

demo: sdk ## Profile a real program on a virtual arm64 board
	@$(MAKE) $(PARALLEL) guest-arm64 host
	$(SDK) scripts/demo

bench: everything ## Measure every figure beside its peer (or those whose title has the words in ONLY)
	$(SDK) cargo run $(LOCKED) --release --package rprof-bench -- $(ONLY)

test: test-host test-guest ## All tests, on both architectures

test-host: everything ## Unit and end-to-end tests, run from the host
	$(SDK) cargo test $(LOCKED) --workspace --exclude rprof-guest-tests

test-slow: everything ## The tests that take too long for every change
	$(SDK) cargo test $(LOCKED) --workspace --exclude rprof-guest-tests -- --ignored
	@RPROF_VM_OPTIONS='--timeout 7200' $(MAKE) test-guest TEST_OPTIONS=--ignored

FUZZ_SECONDS := 300
FUZZ_SEED = $(shell date +%s)000000

fuzz: sdk ## Fuzz each parser for FUZZ_SECONDS, from a new seed or FUZZ_SEED
	$(SDK) env RPROF_FUZZ_SECONDS=$(FUZZ_SECONDS) RPROF_FUZZ_SEED=$(FUZZ_SEED) \
		cargo test $(LOCKED) --package rprof-fuzz -- --nocapture

test-guest: sdk ## Tests that run inside a guest (or test-guest-ARCH)
	@$(MAKE) $(PARALLEL) --output-sync=target $(ARCHES:%=test-guest-%)
$(ARCHES:%=test-guest-%): test-guest-%: sdk
	@$(MAKE) ARCH=$* KDIR= test-kernel

# Kernels take long to build or prepare, so most run on one architecture.
test-debug: test-debug-$(arch) $(ARCHES:%=test-rt-%) test-previous-$(arch) test-lean-arm64 ## The guest tests on other kernels
kernel_tests := $(foreach kind,debug rt previous lean,$(ARCHES:%=test-$(kind)-%))
$(kernel_tests): test-%: sdk
	@$(MAKE) ARCH=$(lastword $(subst -, ,$*)) KERNEL=$(firstword $(subst -, ,$*)) KDIR= test-kernel

vm_options_debug := --timeout 14400
test_options_debug := --include-ignored
TEST_OPTIONS = $(test_options_$(KERNEL))
vm_options_lean := --cpus 1 --timeout 3600
skipped = $(shell grep -h '^[a-z]' /dev/null $(wildcard tests/guest/$(KERNEL).skip))
# An instruction clock runs one CPU at a time, so the tests of races get a guest on the host's clock.
race_tests = $(shell grep '^[a-z]' tests/guest/races.list)
# $(call run_guest_tests,VM_OPTIONS,TEST_FILTERS)
run_guest_tests = RPROF_VM_OPTIONS="--kernel $(KERNEL) $(1) $(vm_options_$(KERNEL)) $$RPROF_VM_OPTIONS" \
	scripts/cargo $(arch) test $(LOCKED) --package rprof-guest-tests --tests -- $(TEST_OPTIONS) $(skipped:%=--skip %) $(2)
test-kernel: guest
	$(call run_guest_tests,,$(race_tests:%=--skip %))
	$(call run_guest_tests,--host-clock,$(race_tests))

# Upkeep

# `cargo fmt` does not see what only Kbuild compiles.
rustfmt_kernel := $(SDK) rustfmt --edition 2021 rust_profiler.rs $(wildcard samples/module/*.rs tests/modules/*.rs)

lint: lint-format lint-scripts lint-page lint-user $(ARCHES:%=lint-module-%) ## Formatters, clippy, shellcheck, eslint and tsc

lint-format:
	$(SDK) cargo fmt --all --check
	$(rustfmt_kernel) --check

lint-scripts:
	$(SDK) shellcheck .ci/run $$(find scripts packaging -type f \( -executable -o -name '*.sh' \))

# Node.js is the host's own, so these run outside the SDK.
page := tools/views/page
lint-page: $(page)/node_modules/.package-lock.json
	npm --prefix $(page) run lint

$(page)/node_modules/.package-lock.json: $(page)/package.json $(page)/package-lock.json
	npm --prefix $(page) ci

lint-user:
	$(SDK) cargo clippy $(LOCKED) --workspace --all-targets -- -D warnings

$(ARCHES:%=lint-module-%): lint-module-%:
	@$(MAKE) ARCH=$* lint-module

strict := CLIPPY=1 KRUSTFLAGS=-Dwarnings KCFLAGS=-Werror
lint-module: $(kernel_out)/kdir
	$(kbuild) . $(kernel_out)/lint/module $(kernel_out)/lint $(strict)
	$(kbuild) samples/module $(kernel_out)/lint/sample $(kernel_out)/lint $(strict) $(call exports,$(kernel_out)/lint)
	$(kbuild) tests/modules $(kernel_out)/lint/modules $(kernel_out)/lint $(strict) $(call exports,$(kernel_out)/lint)

fmt: ## Format all Rust sources
	$(SDK) cargo fmt --all
	$(rustfmt_kernel)

clean: ## Remove build/, but not the downloads in the cache
	rm -rf build

help: ## List these targets
	@echo 'Usage: make [TARGET] [ARCH=x86_64|arm64] [KERNEL=stock|rt|previous|RELEASE|debug|lean] [KDIR=kernel-tree]'
	@sed -nE 's/^([a-z-]+):.*## (.*)/\1 \2/p' Makefile | while read -r name text; do \
		printf '  %-12s%s\n' "$$name" "$$text"; done

FORCE:
.PHONY: all module agent calls host guest test-modules programs go-programs sdk host-peers everything demo bench test test-host test-slow fuzz \
	test-guest test-debug test-kernel lint lint-format lint-scripts lint-page lint-user lint-module fmt clean help FORCE \
	$(kernel_tests) dist dist-board $(foreach target,dist-board go-programs guest calls peers test-guest lint-module,$(ARCHES:%=$(target)-%))
