// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes a new recording self-contained: fetches what the host lacks, and appends the symbols.

use std::{io::Write, os::fd::AsRawFd, path::Path};

use anyhow::Result;
use rprof_analysis::{Input, pack::needs};
use rprof_record::Output;
use rprof_symbols::Library;

use crate::routes::{Route, files};
use crate::{pack, reading::warn};

pub(super) fn embed(route: Box<dyn Route>, library: &Library, output: &mut Output) -> Result<()> {
    let file = output.read_back()?;
    let recording = Input::open(Path::new(&format!("/proc/self/fd/{}", file.as_raw_fd())))?;

    if let Some(source) = route.files() {
        let needs = needs(&recording, library)?;
        for failure in files::fetch(&*source, &needs, library, warn) {
            warn(&failure);
        }
    }
    // The board need not wait while the host works.
    drop(route);
    Ok(output.write_all(&pack::tables(&recording, library)?)?)
}
