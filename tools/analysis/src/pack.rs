// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes a recording self-contained: says which files it needs, and packs what it uses of them.

use std::collections::BTreeSet;
use std::io::{self, Write};

use foldhash::{HashMap, HashSet};
use rprof_symbols::{Identity, Library, Process};
use rprof_wire::decoder::{Decoder, Event};
use rprof_wire::description::file;
use rprof_wire::packet::stream;
use rprof_wire::sample::Head;
use rprof_wire::stacks::{Stack, User};

use crate::places::Scope;
use crate::survey::Survey;
use crate::{Error, Input, Options, analyse};

/// Mappings start and end on multiples of two to this power.
const PAGE_SHIFT: u32 = 12;

/// What only the board can supply.
#[derive(Debug, Default)]
pub struct Needs {
    /// The files that samples touch and the host lacks, with their numbers in the session.
    pub files: Vec<(u64, Identity)>,
    /// The processes that were sampled in code with no file behind it.
    pub jit_maps: Vec<Process>,
}

/// All that a recording could need. Which words of a stack are live is known only once the files
/// are there, so every word counts.
pub fn needs(recording: &Input<'_>, library: &Library) -> Result<Needs, Error> {
    let survey = Survey::of(std::slice::from_ref(recording), library)?;
    let mut needs = touched(recording, &survey, &mut Decoders::default())?;
    needs.files.retain(|(_, identity)| library.lacks(identity));
    Ok(needs)
}

/// By session and CPU.
pub(crate) type Decoders = HashMap<(u32, u16), Decoder>;

/// The same, with the files that the host has too.
pub(crate) fn touched(
    recording: &Input<'_>,
    survey: &Survey,
    decoders: &mut Decoders,
) -> Result<Needs, Error> {
    let mut pages = HashSet::default();
    recording.scan(|_, packet| {
        let session = packet.header.session;
        let Some(cpu) = packet.header.cpu() else {
            return Ok(());
        };
        let decoder = decoders.entry((session, cpu)).or_default();
        let sample = |event: Event<'_>| {
            let (head, stack) = match event {
                Event::Sample(head, stack) => (head, stack),
                Event::Missed(head, _) => (head, Stack::NotRequested),
                _ => return,
            };
            visit_addresses(&head, &stack, |address| {
                pages.insert((session, cpu, head.thread, address >> PAGE_SHIFT));
            });
        };
        // A report counts malformed packets; here they only need nothing.
        decoder.decode(packet, sample).ok();
        Ok(())
    })?;

    let (mut files, mut jit_maps) = (BTreeSet::new(), BTreeSet::new());
    for (session, cpu, thread, page) in pages {
        let Some(catalog) = survey.catalogs.get(&session) else {
            continue;
        };
        let scope = Scope::user(catalog, cpu, catalog.tasks.get(&(cpu, thread)));
        let Scope::User { space, process, .. } = scope else {
            continue;
        };
        match catalog
            .mapping(cpu, space, page << PAGE_SHIFT)
            .map(|it| it.file)
        {
            Some(file::ANONYMOUS) => jit_maps.extend([process]),
            Some(id) => files.extend(catalog.files.get(&id).map(|identity| (id, identity))),
            None => {}
        }
    }
    Ok(Needs {
        files: (files.into_iter())
            .map(|(id, identity)| (id, identity.clone()))
            .collect(),
        jit_maps: jit_maps.into_iter().collect(),
    })
}

/// Visits all that may be an address in the thread's own code.
fn visit_addresses(head: &Head, stack: &Stack<'_>, mut visit: impl FnMut(u64)) {
    visit(head.pc);
    let Stack::Taken {
        user: Some(user), ..
    } = stack
    else {
        return;
    };
    match user {
        User::Chain(chain) => {
            let callers = chain.callers.iter().copied();
            callers.chain(chain.link).chain([chain.pc]).for_each(visit);
        }
        User::Words(words) => {
            let stack = words.sp..words.top();
            let code = words.values().filter(|value| !stack.contains(value));
            code.chain(words.lr).chain([words.pc]).for_each(visit);
        }
    }
}

/// What lets any view of a recording do without its files.
pub struct Tables {
    /// The packets to add to it.
    pub packets: Vec<u8>,
    /// The paths of the files that they lack.
    pub not_found: Vec<String>,
}

/// Packs the answer to each question that the recording's samples put to `library`, which must
/// come from [`Library::for_packing`].
pub fn tables(recording: &Input<'_>, library: &Library) -> Result<Tables, Error> {
    let profile = analyse(
        std::slice::from_ref(recording),
        library,
        &Options {
            all_events: true,
            ..Options::default()
        },
    )?;
    let not_found = profile.unavailable.keys();
    Ok(Tables {
        packets: library.pack(),
        not_found: not_found
            .map(|&id| profile.objects[id].path.clone())
            .collect(),
    })
}

/// Copies every byte of a recording, damaged ones too, but for the tables that it has already.
pub fn copy_without_tables(recording: &Input<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut tables = Vec::new();
    let scan = recording.scan(|offset, packet| {
        if packet.header.stream == stream::HOST {
            tables.push(offset..offset + packet.bytes.len() as u64);
        }
        Ok(())
    });
    scan.map_err(io::Error::other)?;
    let mut done = 0;
    for table in tables {
        recording.copy(done..table.start, out)?;
        done = table.end;
    }
    recording.copy(done..u64::MAX, out)
}
