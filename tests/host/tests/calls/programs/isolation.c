// SPDX-License-Identifier: MIT OR Apache-2.0
// Calls setup, isolates itself in the way that its argument names, and calls serve.
#include "common.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rprof_calls.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define NOBODY 65534
#define ALLOW(name) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
// Applies to every thread a filter that takes `action` on any system call that is not listed.
#define INSTALL_FILTER(action, ...) do { \
	struct sock_filter code[] = { \
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), __VA_ARGS__, BPF_STMT(BPF_RET | BPF_K, action) }; \
	struct sock_fprog program = { sizeof code / sizeof *code, code }; \
	assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0); \
	assert(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0); \
} while (0)

LEAF(setup, 1)
LEAF(serve, 1)
REAL void recurse(int depth) { if (depth) recurse(depth - 1); }

static _Atomic enum { STARTING, RUNNING, FILTERED, FINISHED } worker_state;

// Its first hook runs under the filter, and its shadow stack outgrows the initial shared memory.
UNCOUNTED static void *run_worker(void *unused)
{
	worker_state = RUNNING;
	while (worker_state != FILTERED) {}
	recurse(150000);
	worker_state = FINISHED;
	for (;;) {}
}

UNCOUNTED static void filter_two_threads(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 32 << 20);
	assert(pthread_create(&thread, &attributes, run_worker, NULL) == 0);
	while (worker_state != RUNNING) {}
	INSTALL_FILTER(SECCOMP_RET_KILL_PROCESS, ALLOW(exit_group));
	worker_state = FILTERED;
	while (worker_state != FINISHED) {}
}

UNCOUNTED static void drop_to_setgid_capability(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[2] = { { 1 << CAP_SETGID, 1 << CAP_SETGID } };

	assert(prctl(PR_SET_KEEPCAPS, 1) == 0 && setuid(NOBODY) == 0);
	assert(syscall(SYS_capset, &header, data) == 0 && setgid(NOBODY) == 0);
}

// Returns in the child. The parent exits when the child has.
UNCOUNTED static void continue_in_child(void)
{
	int status;

	if (fork()) {
		assert(wait(&status) > 0 && status == 0);
		exit(0);
	}
}

UNCOUNTED static void assert_no_side_effects(void)
{
	sigset_t pending;

	assert(unshare(CLONE_THREAD) == 0);
	assert(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
	assert(sigpending(&pending) == 0 && sigisemptyset(&pending));
}

UNCOUNTED static void lock_memory(void)
{
	struct rusage usage;

	assert(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
	assert(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss < 16 * 1024);
}

// The collector of a subreaper is its only child, and one without an exit signal.
UNCOUNTED static void kill_collector(void)
{
	FILE *children = fopen("/proc/thread-self/children", "r");
	int pid;

	assert(children && fscanf(children, "%d", &pid) == 1 && kill(pid, SIGKILL) == 0);
	assert(waitpid(pid, NULL, __WALL) == pid);
	assert(rprof_calls_dump(RPROF_CALLS_ALL, NULL) == -ESRCH);
}

// The child of a raw clone runs no pthread_atfork handler.
UNCOUNTED static void serve_in_raw_child(void)
{
	int status;

	if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) {
		serve();
		_exit(0);
	}
	assert(wait(&status) > 0 && status == 0);
}

int main(int argument_count, char **arguments)
{
#define IS_MODE(name) (strcmp(arguments[1], name) == 0)
	REPEAT(1000)
		setup();
	if (IS_MODE("allow-list")) {
		INSTALL_FILTER(SECCOMP_RET_KILL_PROCESS, ALLOW(exit_group));
		rprof_calls_stop(RPROF_CALLS_ALL);
		serve();
		rprof_calls_start(RPROF_CALLS_ALL);
		assert(rprof_calls_dump(RPROF_CALLS_ALL, NULL) == 0);
	} else if (IS_MODE("errno-filter")) {
		INSTALL_FILTER(SECCOMP_RET_ERRNO | EPERM, ALLOW(exit_group));
	} else if (IS_MODE("tsync")) {
		filter_two_threads();
	} else if (IS_MODE("filtered-fork")) {
		INSTALL_FILTER(SECCOMP_RET_KILL_PROCESS, ALLOW(exit_group), ALLOW(clone), ALLOW(wait4),
			       ALLOW(set_robust_list), ALLOW(rt_sigprocmask));
		continue_in_child();
	} else if (IS_MODE("strict")) {
		assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
	} else if (IS_MODE("capabilities")) {
		drop_to_setgid_capability();
	} else if (IS_MODE("setuid")) {
		assert(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
	} else if (IS_MODE("chroot")) {
		assert(chroot(".") == 0 && chdir("/") == 0);
	} else if (IS_MODE("user-namespace")) {
		assert(unshare(CLONE_NEWUSER) == 0);
	} else if (IS_MODE("pid-namespace")) {
		assert(unshare(CLONE_NEWPID) == 0);
		continue_in_child();
		burn(200000);
	} else if (IS_MODE("daemon")) {
		assert(daemon(0, 0) == 0);
	} else if (IS_MODE("no-descriptors")) {
		closefrom(0);
		assert(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 }) == 0);
	} else if (IS_MODE("mlockall")) {
		lock_memory();
	} else if (IS_MODE("limited-mlockall")) {
		assert(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 8 << 20, 8 << 20 }) == 0);
		assert(setuid(NOBODY) == 0);
		lock_memory();
	} else if (IS_MODE("raw-clone")) {
		serve_in_raw_child();
	} else if (IS_MODE("stopped-fork")) {
		rprof_calls_stop(RPROF_CALLS_THREAD);
		continue_in_child();
		setup();
		rprof_calls_start(RPROF_CALLS_THREAD);
	} else if (IS_MODE("killed-collector")) {
		kill_collector();
	} else if (IS_MODE("side-effects")) {
		assert_no_side_effects();
	} else {
		assert(IS_MODE("sigkill"));
	}
	REPEAT(2000)
		serve();
	if (IS_MODE("strict"))
		syscall(SYS_exit, 0);
	if (IS_MODE("setuid") || IS_MODE("chroot"))
		raise(SIGTERM);
	if (IS_MODE("sigkill"))
		raise(SIGKILL);
}
