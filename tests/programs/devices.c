// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Maps a device, which it never touches, where a profiler may think that it has a stack or code.
 *
 * Usage: devices PHYSICAL_ADDRESS above_coroutine|within_stack|as_code|racing
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define FUNCTION __attribute__((noipa)) static
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#define SIZE	(64 * 1024)
#define PAGE	4096

static off_t physical_address;
static int memory_file;
static char *target;
static ucontext_t scheduler, coroutine;
static volatile int is_done;

static char *map(char *address, int protection, int flags)
{
	int file = flags & MAP_ANONYMOUS ? -1 : memory_file;

	address = mmap(address, SIZE, protection, flags | (address ? MAP_FIXED : 0), file,
		       file < 0 ? 0 : physical_address);
	if (address == MAP_FAILED)
		err(1, "mmap");
	return address;
}

static void map_device(void) { map(target, PROT_READ | PROT_WRITE, MAP_SHARED); }
static void map_memory(void) { map(target, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE); }

/* On an emulator this lasts for many ticks, even at the lowest rate that the budget can impose. */
FUNCTION void spin(void) { for (long turn = 0; turn < 50000000; turn++) KEEP(0); }

/* Its frame record leads to the target, and the stack has no end that could be recognised. */
FUNCTION void spin_with_chain_to_target(void)
{
	void *volatile *record = __builtin_frame_address(0), *caller = *record;

	*record = target;
	spin();
	*record = caller;
}

FUNCTION void replace_target(void)
{
	spin_with_chain_to_target();
	map_device();
	spin_with_chain_to_target();
	map_memory();
}

static void *keep_replacing_target(void *unused)
{
	while (!is_done) {
		map_device();
		map_memory();
	}
	return NULL;
}

FUNCTION void race_with_target(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, keep_replacing_target, NULL);
	for (int turn = 0; turn < 5; turn++)
		spin_with_chain_to_target();
	is_done = 1;
	pthread_join(thread, NULL);
}

static void run_below_target(void (*function)(void))
{
	char *stack = mmap(NULL, 2 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	target = stack + SIZE;
	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = SIZE };
	coroutine.uc_link = &scheduler;
	makecontext(&coroutine, function, 0);
	swapcontext(&scheduler, &coroutine);
}

int main(int argc, char **argv)
{
	char buffer[SIZE + PAGE], *pointers[8];

	if (argc != 3)
		return 2;
	physical_address = strtoul(argv[1], NULL, 0);
	memory_file = open("/dev/mem", O_RDWR | O_SYNC);
	if (!strcmp(argv[2], "above_coroutine")) {
		run_below_target(replace_target);
	} else if (!strcmp(argv[2], "racing")) {
		run_below_target(race_with_target);
	} else if (!strcmp(argv[2], "within_stack")) {
		target = (char *)(((uintptr_t)memset(buffer, 1, sizeof(buffer)) + PAGE - 1) & -PAGE);
		replace_target();
	} else if (!strcmp(argv[2], "as_code")) {
		target = map(NULL, PROT_READ | PROT_EXEC, MAP_SHARED);
		for (int index = 0; index < 8; index++)
			pointers[index] = target + PAGE * index + 64;
		KEEP(pointers);
		spin();
	} else {
		return 2;
	}
	return 0;
}
