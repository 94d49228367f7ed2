// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprofd serve`: gets its key, listens, and gives each host a task until it is told to stop.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::{path::Path, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use rprof_board::watchdog;
use rprof_link::address::{self, DEFAULT_PORT};
use rprof_link::key::{self, Key};
use rprof_link::server::Server;
use rprof_record::{agent::Serve, on_ending};
use tokio::{sync::watch, task::JoinSet, time::timeout};

use crate::{host, say, session::Profiler};

/// How long, once told to stop, the agent tries to deliver what was sampled.
const FAREWELL: Duration = Duration::from_secs(2);

pub(crate) fn run(arguments: &Serve) -> anyhow::Result<ExitCode> {
    let address = arguments
        .listen
        .as_deref()
        .map(address::local)
        .transpose()?;
    let key = read_or_make(&arguments.key_file)?;
    // One huge page under a sparsely used buffer would double the agent's resident size.
    let _ = rustix::thread::disable_transparent_huge_pages(true);

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_all()
        .build()?
        .block_on(serve(address, &key))?;
    Ok(ExitCode::SUCCESS)
}

fn read_or_make(path: &Path) -> anyhow::Result<Key> {
    let name = path.display();
    match Key::read(path) {
        Err(key::Error::File(error)) if error.kind() == ErrorKind::NotFound => {
            let key = Key::generate();
            key.write(path)
                .with_context(|| format!("cannot make {name} (--key-file names another place)"))?;
            say(format_args!("made the key {name}: copy it to the host"));
            Ok(key)
        }
        key => {
            let key = key.with_context(|| format!("cannot read the key {name}"))?;
            if path.metadata()?.permissions().mode() & 0o044 != 0 {
                say(format_args!("others can read the key: chmod 600 {name}"));
            }
            Ok(key)
        }
    }
}

fn listen(address: Option<SocketAddr>, key: &Key) -> anyhow::Result<Server> {
    let bind =
        |address| Server::bind(address, key).with_context(|| format!("cannot listen on {address}"));
    match address {
        Some(address) => bind(address),
        // A lean kernel has no IPv6.
        None => bind((Ipv6Addr::UNSPECIFIED, DEFAULT_PORT).into())
            .or_else(|_| bind((Ipv4Addr::UNSPECIFIED, DEFAULT_PORT).into())),
    }
}

async fn serve(address: Option<SocketAddr>, key: &Key) -> anyhow::Result<()> {
    let (leave, leaving) = watch::channel(false);
    let mut shutdown = leaving.clone();
    on_ending(None, Box::new(move || _ = leave.send_replace(true)))?;
    let mut server = listen(address, key)?;
    watchdog::watch_socket(server.clone_socket()?.into())?;
    say(format_args!("listening on {}", server.address()?));

    let profiler = Arc::new(Profiler::default());
    let mut hosts = JoinSet::new();
    loop {
        tokio::select! {
            caller = server.accept() => match caller {
                Some(caller) => {
                    hosts.spawn(host::serve(caller, profiler.clone(), leaving.clone()));
                }
                None => bail!("the socket has failed"),
            },
            Some(_) = hosts.join_next() => {}
            _ = shutdown.changed() => break,
        }
    }

    let _ = timeout(FAREWELL, hosts.join_all()).await;
    let _ = timeout(FAREWELL, server.close("rprofd was stopped")).await;
    Ok(())
}
