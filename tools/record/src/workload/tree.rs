// SPDX-License-Identifier: MIT OR Apache-2.0

//! Terminates COMMAND together with its descendants.
//!
//! COMMAND shares the recorder's process group, so that it can use the terminal. Its descendants
//! are therefore found by their parents in `/proc`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{self, Child};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::process::{Pid, Signal, getpid, kill_process, set_child_subreaper};

use crate::Warn;

/// The time from `SIGTERM` to a warning, and to `SIGKILL`.
const WARNING_DELAY: Duration = Duration::from_secs(1);
const KILL_DELAY: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The children of each process, without zombies.
struct ProcessTree(BTreeMap<u32, Vec<u32>>);

impl ProcessTree {
    /// Is empty if `/proc` is not mounted, or belongs to another PID namespace.
    fn read() -> Self {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        let own_name = process::id().to_string();
        if fs::read_link("/proc/self").is_ok_and(|name| name.as_os_str() == &*own_name) {
            for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
                let pid = entry
                    .file_name()
                    .to_str()
                    .and_then(|name| name.parse().ok());
                if let Some((pid, parent)) = pid.zip(pid.and_then(read_parent)) {
                    children.entry(parent).or_default().push(pid);
                }
            }
        }
        Self(children)
    }

    fn get_children(&self, parent: u32) -> &[u32] {
        self.0.get(&parent).map_or(&[], Vec::as_slice)
    }

    /// Returns `roots` and their descendants, parents first.
    fn add_descendants(mut self, mut roots: Vec<u32>) -> Vec<u32> {
        let mut index = 0;
        while let Some(parent) = roots.get(index) {
            roots.extend(self.0.remove(parent).unwrap_or_default());
            index += 1;
        }
        roots
    }
}

/// Returns `None` for a process that has exited.
fn read_parent(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The fields follow the name, which is in parentheses and may contain any byte.
    let fields = stat.rsplit(|&byte| byte == b')').next()?;
    let mut fields = std::str::from_utf8(fields).ok()?.split_ascii_whitespace();
    fields.next().filter(|&state| state != "Z")?;
    fields.next()?.parse().ok()
}

/// Sends `signal` to each of `pids` that is not yet in `signalled`. Returns whether there was one.
fn signal_once(pids: &[u32], signal: Signal, signalled: &mut BTreeSet<u32>) -> bool {
    let previous_count = signalled.len();
    for &pid in pids.iter().filter(|&&pid| signalled.insert(pid)) {
        // The process may have exited, or belong to another user.
        let _ = Pid::from_raw(pid as i32).map(|pid| kill_process(pid, signal));
    }
    signalled.len() > previous_count
}

/// Sends `SIGTERM` to the running `command` and its descendants, and `SIGKILL` to those that remain
/// after `KILL_DELAY`. Returns whether `command` itself got `SIGKILL`.
pub(super) fn terminate_tree(command: &mut Child, warn: Warn) -> io::Result<bool> {
    let tree = ProcessTree::read();
    // A shell's process substitution, for example, is a child that COMMAND did not start.
    let mut unrelated = tree.get_children(process::id()).to_vec();
    unrelated.retain(|&pid| pid != command.id());
    // A process that is forked after a scan, and then orphaned, becomes a child of this process.
    set_child_subreaper(Some(getpid()))?;

    let (mut terminated, mut killed) = (BTreeSet::new(), BTreeSet::new());
    signal_once(
        &tree.add_descendants(vec![command.id()]),
        Signal::TERM,
        &mut terminated,
    );
    let (start_time, mut has_warned) = (Instant::now(), false);
    loop {
        thread::sleep(POLL_INTERVAL);
        let is_running = command.try_wait()?.is_none();
        let tree = ProcessTree::read();
        let mut roots = tree.get_children(process::id()).to_vec();
        roots.retain(|pid| !unrelated.contains(pid) && *pid != command.id());
        roots.extend(is_running.then(|| command.id()));
        if roots.is_empty() {
            break;
        }
        // Only orphans: a new child of a live process may be part of its clean-up.
        signal_once(&roots, Signal::TERM, &mut terminated);
        if !has_warned && start_time.elapsed() >= WARNING_DELAY {
            has_warned = true;
            let (pid, seconds) = (roots[0], KILL_DELAY.as_secs());
            warn(&format!(
                "process {pid} of COMMAND still runs after SIGTERM; it gets SIGKILL after {seconds} s"
            ));
        }
        if start_time.elapsed() >= KILL_DELAY
            && !signal_once(&tree.add_descendants(roots), Signal::KILL, &mut killed)
        {
            break;
        }
    }
    set_child_subreaper(None)?;
    Ok(killed.contains(&command.id()))
}
