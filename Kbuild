# SPDX-License-Identifier: GPL-2.0

obj-m := rust_profiler.o
rust_profiler-y := rust_profiler_crate.o sys/shim/interrupt.o sys/shim/kernel_stack.o sys/shim/memory.o
rust_profiler-y += sys/shim/module_symbols.o sys/shim/perf.o sys/shim/process.o sys/shim/user_memory.o

# The module's object cannot also be one of its parts, so the crate's gets another name.
$(obj)/rust_profiler_crate.o: $(src)/rust_profiler.rs FORCE
	+$(call if_changed_rule,rustc_o_rs)
