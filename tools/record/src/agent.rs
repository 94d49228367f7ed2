// SPDX-License-Identifier: MIT OR Apache-2.0

//! The command line of `rprofd`. It is here so that `rprof` can write its manual pages and
//! completions, for which the agent has no room.

use std::path::PathBuf;

use crate::Options;

/// Records on this board, or streams its samples to rprof
#[derive(Debug, clap::Parser)]
#[command(name = "rprofd", version)]
#[command(after_help = "Examples:
  insmod rust_profiler.ko && rprofd serve
  rprofd record -d 10 -o run.rprof")]
pub enum Verb {
    /// Stream samples to the hosts that hold the key
    #[command(after_help = "Examples:
  rprofd serve
  rprofd serve --listen 192.0.2.7:51080 --key-file /data/rprofd.key")]
    Serve(Serve),
    /// Record this board into a file
    #[command(after_help = "Examples:
  rprofd record -d 10 -o run.rprof
  rprofd record -F 4000 --stacks fp -- ./server --selftest")]
    Record(Box<Options>),
}

/// Where the agent listens, and for whom.
#[derive(Debug, clap::Args)]
pub struct Serve {
    /// Listen here [default: all addresses, port 51080]
    #[arg(long, value_name = "ADDR:PORT")]
    pub listen: Option<String>,

    /// The key that hosts must hold; made if it is missing
    #[arg(long, value_name = "FILE", default_value = "/etc/rprofd.key")]
    pub key_file: PathBuf,
}
