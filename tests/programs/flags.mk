# SPDX-License-Identifier: MIT OR Apache-2.0
# The compiler flags of test programs: FLAGS_<name>, which follow the common ones.

no_unwind_tables := -fno-asynchronous-unwind-tables -fno-unwind-tables
FLAGS_shapes_fp := -fno-omit-frame-pointer
FLAGS_shapes_tables := -fomit-frame-pointer
FLAGS_shapes_debug := -fomit-frame-pointer $(no_unwind_tables)
FLAGS_shapes_static := -fno-omit-frame-pointer -static
FLAGS_shapes_bare := -fno-omit-frame-pointer $(no_unwind_tables) -g0
FLAGS_shapes_none := -fomit-frame-pointer $(no_unwind_tables) -g0
FLAGS_shapes_signed := -fno-omit-frame-pointer $(if $(filter arm64,$(arch)),-mbranch-protection=pac-ret+leaf)
FLAGS_tangled := -fno-omit-frame-pointer
FLAGS_secret := -fno-omit-frame-pointer
FLAGS_workers := -s
FLAGS_load := -fno-omit-frame-pointer
FLAGS_crowd := -fno-omit-frame-pointer
FLAGS_twin_a := -no-pie
FLAGS_twin_b := -no-pie
FLAGS_plugin_a := -shared -fPIC
FLAGS_plugin_b := -shared -fPIC
FLAGS_boundaries := -falign-functions=1 -fno-toplevel-reorder -fno-reorder-functions
FLAGS_worst_cases := -fno-omit-frame-pointer
# At a low address, as Go's programs and many a board's are.
FLAGS_heap_stacks := -fomit-frame-pointer -no-pie
FLAGS_large_stacks := -fno-omit-frame-pointer -no-pie
FLAGS_devices := -fno-omit-frame-pointer
FLAGS_callback := -fno-omit-frame-pointer -shared -fPIC
