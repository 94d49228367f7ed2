// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprofd record`: records this board into a file.

use std::process::ExitCode;

use rprof_record::{Local, Options, Output, record};

use crate::say;

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let mut output = Output::create(&options.output)?;
    let warn = |line: &str| say(line);
    let status = match record(options, &mut Local::default(), &mut output, warn) {
        Ok(recorded) => {
            say(recorded.summary);
            recorded.status
        }
        Err(error) => {
            say(&error);
            error.get_exit_status()
        }
    };
    Ok(status.into())
}
