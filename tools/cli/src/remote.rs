// SPDX-License-Identifier: MIT OR Apache-2.0

//! The options that name a board and its key, and the connection that they lead to.

use std::path::{Path, PathBuf};
use std::{env, net::SocketAddr};

use anyhow::{Context, Result, bail};
use rprof_link::{address, client::Client, key::Key};

#[derive(clap::Args)]
pub(crate) struct Remote {
    /// The board, on which `rprofd serve` runs
    #[arg(long, value_name = "HOST[:PORT]")]
    board: Option<String>,

    /// The board's key [default: the value of RPROF_KEY]
    #[arg(long, value_name = "FILE", requires = "board")]
    pub(crate) key_file: Option<PathBuf>,
}

/// A board that can be called.
pub(crate) struct Board {
    pub(crate) name: String,
    addresses: Vec<SocketAddr>,
    key: Key,
}

impl Remote {
    /// The board, if one was named.
    pub(crate) fn board(&self) -> Result<Option<Board>> {
        let board = |name: &str| {
            Ok(Board {
                key: key(self.key_file.as_deref())?,
                addresses: address::remote(name)?,
                name: name.trim().into(),
            })
        };
        self.board.as_deref().map(board).transpose()
    }
}

/// The key in `file`, or else in the environment.
pub(crate) fn key(file: Option<&Path>) -> Result<Key> {
    match (file, env::var_os("RPROF_KEY")) {
        (Some(path), _) => {
            Key::read(path).with_context(|| format!("cannot read the key {}", path.display()))
        }
        (_, Some(text)) => text.to_string_lossy().parse().context("RPROF_KEY"),
        _ => bail!("no key: copy the board's key file, and give --key-file FILE or set RPROF_KEY"),
    }
}

impl Board {
    pub(crate) fn connect(&self) -> Result<Client> {
        Client::connect(&self.addresses, &self.key).context(self.name.clone())
    }
}
