// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads how much memory is available to this process, in the system and in each of its cgroups.

use std::fs;
use std::path::{Path, PathBuf};

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Usage {
    pub(super) total: u64,
    pub(super) available: u64,
}

/// The names that one version of the cgroup memory controller uses.
#[derive(Debug, PartialEq)]
pub(super) struct CgroupFiles {
    limits: &'static [&'static str],
    usage: &'static str,
    /// The keys in `memory.stat` of the page cache, which can be reclaimed and excludes tmpfs.
    cache_keys: [&'static str; 2],
}

const CGROUP_V1: CgroupFiles = CgroupFiles {
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    cache_keys: ["total_inactive_file", "total_active_file"],
};
const CGROUP_V2: CgroupFiles = CgroupFiles {
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    cache_keys: ["inactive_file", "active_file"],
};

/// Memory with a limit of its own.
#[derive(Debug, PartialEq)]
pub(super) enum Pool {
    System,
    Cgroup(PathBuf, &'static CgroupFiles),
}

impl Pool {
    /// Returns the system, this process's memory cgroup and the ancestors of that.
    pub(super) fn find_all() -> Vec<Self> {
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        let mut pools = vec![Self::System];
        pools.extend(find_cgroups(
            &read("/proc/self/cgroup"),
            &read("/proc/self/mountinfo"),
        ));
        pools
    }

    pub(super) fn get_name(&self) -> String {
        match self {
            Self::System => "the system".into(),
            Self::Cgroup(directory, _) => format!("the cgroup {}", directory.display()),
        }
    }

    /// Returns `None` if the pool has no limit, or its files cannot be read.
    pub(super) fn read_usage(&self) -> Option<Usage> {
        match self {
            Self::System => {
                let meminfo = fs::read_to_string("/proc/meminfo").ok()?;
                Some(Usage {
                    total: find_value(&meminfo, "MemTotal:")? << 10,
                    available: find_value(&meminfo, "MemAvailable:")? << 10,
                })
            }
            Self::Cgroup(directory, files) => {
                let read = |name: &str| fs::read_to_string(directory.join(name)).ok();
                let read_number = |name: &str| read(name)?.trim().parse::<u64>().ok();
                let total = files
                    .limits
                    .iter()
                    .filter_map(|name| read_number(name))
                    .min()?;
                let statistics = read("memory.stat")?;
                let cache_sizes = files
                    .cache_keys
                    .iter()
                    .filter_map(|key| find_value(&statistics, key));
                let used = read_number(files.usage)?.saturating_sub(cache_sizes.sum());
                let available = total.saturating_sub(used);
                Some(Usage { total, available })
            }
        }
    }
}

/// Returns the number on the line of `text` whose first word is `key`.
fn find_value(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_ascii_whitespace();
        words.next().filter(|&word| word == key)?;
        words.next()?.parse().ok()
    })
}

/// Takes the contents of `/proc/self/cgroup` and `/proc/self/mountinfo`.
fn find_cgroups(memberships: &str, mounts: &str) -> Vec<Pool> {
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let mut pools = Vec::new();
    for membership in memberships.lines() {
        let [_, controllers, path] = membership.splitn(3, ':').collect::<Vec<_>>()[..] else {
            continue;
        };
        for mount in mounts.lines() {
            let fields: Vec<_> = mount.split(' ').collect();
            let [_, _, _, root, mount_point, .., file_system, _, options] = fields[..] else {
                continue;
            };
            let files = match file_system {
                "cgroup2" if controllers.is_empty() => &CGROUP_V2,
                "cgroup" if has_memory(controllers) && has_memory(options) => &CGROUP_V1,
                _ => continue,
            };
            if let Ok(relative_path) = Path::new(path).strip_prefix(root) {
                let ancestors = relative_path.ancestors();
                pools.extend(
                    ancestors.map(|path| Pool::Cgroup(Path::new(mount_point).join(path), files)),
                );
            }
        }
    }
    pools
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOUNTS: &str = "\
        22 1 0:20 / /tmp rw - tmpfs tmpfs rw\n\
        30 24 0:26 / /cg/unified rw,nosuid shared:4 - cgroup2 cgroup2 rw\n\
        31 24 0:27 / /cg/cpu rw - cgroup cgroup rw,cpu\n\
        32 24 0:28 /docker /cg/memory rw - cgroup cgroup rw,memory\n";

    #[test]
    fn a_v2_cgroup_is_found_with_its_ancestors() {
        let expected = ["/cg/unified/a/b:c", "/cg/unified/a", "/cg/unified"];
        let expected = expected.map(|path| Pool::Cgroup(path.into(), &CGROUP_V2));
        assert_eq!(find_cgroups("0::/a/b:c\n", MOUNTS), expected);
    }

    #[test]
    fn a_v1_cgroup_is_found_below_the_root_of_its_mount() {
        let expected =
            ["/cg/memory/a", "/cg/memory"].map(|path| Pool::Cgroup(path.into(), &CGROUP_V1));
        assert_eq!(
            find_cgroups("3:cpu:/b\n2:memory:/docker/a\n", MOUNTS),
            expected
        );
    }

    #[test]
    fn a_cgroups_page_cache_counts_as_available() {
        let directory = tempfile::tempdir().unwrap();
        for (name, contents) in [
            ("memory.max", "1000\n"),
            ("memory.high", "max\n"),
            ("memory.current", "900\n"),
            (
                "memory.stat",
                "shmem 500\ninactive_file 200\nactive_file 30\n",
            ),
        ] {
            fs::write(directory.path().join(name), contents).unwrap();
        }
        let usage = Pool::Cgroup(directory.path().into(), &CGROUP_V2).read_usage();
        assert_eq!(
            usage,
            Some(Usage {
                total: 1000,
                available: 330
            })
        );
    }
}
