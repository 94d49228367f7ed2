/* SPDX-License-Identifier: GPL-2.0 */
/* The symbol tables of loaded modules. module_symbols.rs declares the same. */
#ifndef RUST_PROFILER_MODULE_SYMBOLS_H
#define RUST_PROFILER_MODULE_SYMBOLS_H

#include <linux/elf.h>

#include "shim.h"

struct rp_module_symbols {
	const char *module_name;
	const Elf64_Sym *symbols;
	const char *names;
	size_t count;
};
static_assert(sizeof(struct rp_module_symbols) == 32);

struct list_head *rp_module_list(void);
bool rp_module_symbols(struct list_head *modules, u64 address, struct rp_module_symbols *out);

#endif
