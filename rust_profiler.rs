// SPDX-License-Identifier: GPL-2.0

//! A whole-system sampling profiler: `/proc/profile` and `/dev/profile`.
//!
//! `Documentation/architecture.md` is the map, and `Documentation/module.md` the interface.

#![deny(unsafe_code)]

use kernel::prelude::*;
use kernel::sync::Arc;

use sampler::Profiler;
use sys::{compat::parameter, platform};

// User space compiles these two as well: there their items are public, and it has use for all.
#[allow(dead_code, unreachable_pub)]
mod capture;
#[allow(dead_code, unreachable_pub)]
mod wire;

mod ioctl;
mod memory;
mod procfs;
mod sampler;
mod sys;

module! {
    type: RustProfiler,
    name: "rust_profiler",
    authors: ["The rprof developers"],
    description: "Whole-system sampling profiler",
    license: "GPL",
    params: {
        flight: u32 {
            default: 0,
            description: "Keep the latest samples in memory, for /proc/profile/flight and rprof recover",
        },
        map_regions: u32 {
            default: 0,
            description: "Room for regions in a map of memory (0: to suit the board)",
        },
    },
}

struct RustProfiler {
    _folder: sys::procfs::Folder<procfs::Context>,
    _device: sys::misc::Device<Arc<Profiler>>,
    /// Last, so that it is dropped after the flight recorder.
    _fork_probe: sys::forks::ProbeGuard,
}

impl kernel::Module for RustProfiler {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let _fork_probe = sys::forks::ProbeGuard;
        let maps = memory::Maps::new(parameter(&module_parameters::map_regions))?;
        let profiler = Profiler::new()?;
        // A failed `init` frees the module even while a thread or an open device refers to it. So the
        // steps that can be refused come first, and the device last.
        let _folder = procfs::register(profiler.clone(), maps)?;
        if parameter(&module_parameters::flight) != 0 {
            profiler.set_flight(b"").map_err(procfs::log)?;
        }
        Ok(Self {
            _folder,
            _device: ioctl::register(profiler)?,
            _fork_probe,
        })
    }
}
