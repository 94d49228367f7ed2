// SPDX-License-Identifier: GPL-2.0
/* Finds the symbol table of the module at an address. Nothing here sleeps, locks or decides. */
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/rculist.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

#include "module_symbols.h"

/*
 * A struct module lies in that module's own data, which is a few whole pages. The list's head is
 * part of no struct module, so there `data` is made of unrelated variables.
 */
static bool is_in_module(struct list_head *node)
{
	struct module_memory data;

	return !get_kernel_nofault(data, &list_entry(node, struct module, list)->mem[MOD_DATA]) &&
	       PAGE_ALIGNED(data.base) && PAGE_ALIGNED(data.size) && data.size < SZ_1G &&
	       (unsigned long)node - (unsigned long)data.base < data.size;
}

/* The head of the list of modules, to which no exported symbol leads. */
struct list_head *rp_module_list(void)
{
	struct list_head *node = &THIS_MODULE->list;

	guard(rcu)();
	do
		node = rcu_dereference(list_next_rcu(node));
	while (node != &THIS_MODULE->list && is_in_module(node));
	return node;
}

/* The caller is in an RCU read-side section, for as long as it uses the result. */
bool rp_module_symbols(struct list_head *modules, u64 address, struct rp_module_symbols *out)
{
#ifdef CONFIG_KALLSYMS
	struct mod_kallsyms *table;
	struct module *module;

	list_for_each_entry_rcu(module, modules, list, true) {
		if (module->state == MODULE_STATE_UNFORMED ||
		    !(within_module_mem_type(address, module, MOD_TEXT) ||
		      within_module_mem_type(address, module, MOD_INIT_TEXT)))
			continue;
		table = rcu_dereference_check(module->kallsyms, true);
		*out = (struct rp_module_symbols){
			module->name, table->symtab, table->strtab, table->num_symtab
		};
		return true;
	}
#endif
	return false;
}
