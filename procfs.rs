// SPDX-License-Identifier: GPL-2.0

//! `/proc/profile`: the profiler for a board that has only a shell.

use core::fmt::{self, Write};
use core::marker::PhantomData;

use kernel::prelude::*;
use kernel::sync::{Arc, Mutex, new_mutex};
use kernel::uaccess::{UserSliceReader, UserSliceWriter};

use crate::memory::{self, Maps, counters};
use crate::sampler::{self, Descriptor, Profiler, Refusal};
use crate::sys::file::{Operations, Poller, read_packets};
use crate::sys::perf::Failure;
use crate::sys::procfs::{self, Folder};
use crate::wire::books::Books;
use crate::wire::config::MAX_TEXT;
use crate::wire::cpus::Cpus;
use crate::wire::{events::Event, packet};

/// What the files are about.
pub(crate) struct Context {
    profiler: Arc<Profiler>,
    maps: Arc<Maps>,
}

/// Makes the folder and its files.
pub(crate) fn register(profiler: Arc<Profiler>, maps: Arc<Maps>) -> Result<Folder<Context>> {
    if procfs::profile_is_taken() {
        pr_err!("/proc/profile belongs to the kernel's own profiler: boot without profile=\n");
        return Err(EEXIST);
    }
    let mut folder = Folder::new(c"profile", Context { profiler, maps })?;
    folder.add::<Data>(c"data", 0o400)?;
    folder.add::<memory::Reader>(c"maps", 0o400)?;
    folder.add::<TextFile<Rate>>(c"rate", 0o600)?;
    folder.add::<TextFile<Settings>>(c"config", 0o600)?;
    folder.add::<TextFile<Stats>>(c"stats", 0o400)?;
    folder.add::<TextFile<Events>>(c"events", 0o400)?;
    folder.add::<FlightCopy>(c"flight", 0o600)?;
    Ok(folder)
}

/// A shell sees only an error's number, so the reason goes to the log.
pub(crate) fn log(refusal: Refusal<'_>) -> Error {
    pr_info!("{}\n", format_args!("{refusal}"));
    refusal.error()
}

/// `data`: `/dev/profile`, started by being opened.
#[pin_data]
struct Data {
    #[pin]
    descriptor: Descriptor,
}

impl Operations for Data {
    type Context = Context;
    const IS_STREAM: bool = true;

    fn open(Context { profiler, .. }: &Context) -> Result<Pin<KBox<Self>>> {
        let data = pin_init!(Self { descriptor <- Descriptor::new(profiler.clone()) });
        let data = KBox::pin_init(data, GFP_KERNEL)?;
        data.descriptor.start(&profiler.defaults()).map_err(log)?;
        Ok(data)
    }

    fn read(&self, out: &mut UserSliceWriter, at: &mut i64, may_block: bool) -> Result<usize> {
        self.descriptor.read(out, at, may_block)
    }

    fn poll(&self, poller: &Poller<'_>) -> bool {
        self.descriptor.poll(poller)
    }

    fn ioctl(&self, command: u32, argument: UserPtr) -> Result {
        self.descriptor.ioctl(command, argument)
    }
}

/// `maps`: opening it takes a snapshot.
impl Operations for memory::Reader {
    type Context = Context;
    const IS_STREAM: bool = true;

    fn open(Context { maps, .. }: &Context) -> Result<Pin<KBox<Self>>> {
        Ok(KBox::pin(Self::new(maps)?, GFP_KERNEL)?)
    }

    fn read(&self, out: &mut UserSliceWriter, _: &mut i64, _: bool) -> Result<usize> {
        read_packets(out, |take| self.read(take))
    }
}

/// `flight`: the first read takes a copy of the flight recorder, and a write sets it up.
#[pin_data]
struct FlightCopy {
    profiler: Arc<Profiler>,
    /// The copy, and how much of it has been read.
    #[pin]
    copy: Mutex<Option<(KVVec<u8>, usize)>>,
}

impl Operations for FlightCopy {
    type Context = Context;
    const IS_STREAM: bool = true;

    fn open(Context { profiler, .. }: &Context) -> Result<Pin<KBox<Self>>> {
        let file = pin_init!(Self { profiler: profiler.clone(), copy <- new_mutex!(None) });
        KBox::pin_init(file, GFP_KERNEL)
    }

    fn read(&self, out: &mut UserSliceWriter, _: &mut i64, _: bool) -> Result<usize> {
        let mut copy = self.copy.lock();
        let (bytes, read) = match &mut *copy {
            Some(copy) => copy,
            none => none.insert((self.profiler.copy_flight().map_err(log)?, 0)),
        };
        read_packets(out, |take| {
            while let Some(packet) = bytes.get(*read..).and_then(packet::trim) {
                take(packet)?;
                *read += packet.len();
            }
            Ok(())
        })
    }

    fn write(&self, input: UserSliceReader) -> Result {
        self.profiler.set_flight(&words(input)?).map_err(log)
    }
}

fn words(input: UserSliceReader) -> Result<KVec<u8>> {
    if input.len() > MAX_TEXT {
        return Err(log(Refusal::TOO_LONG));
    }
    let mut text = KVec::new();
    input.read_all(&mut text, GFP_KERNEL)?;
    Ok(text)
}

/// What a text file says and takes.
trait Text: Send + Sync {
    fn show(profiler: &Profiler, out: &mut dyn Write) -> fmt::Result;

    fn store<'a>(_profiler: &Profiler, _text: &'a [u8]) -> Result<(), Refusal<'a>> {
        Err(Refusal::READ_ONLY)
    }
}

struct Rate;

impl Text for Rate {
    fn show(profiler: &Profiler, out: &mut dyn Write) -> fmt::Result {
        let (rate, counters) = (profiler.rate(), counters::values().count());
        writeln!(
            out,
            "{rate} samples per second. {counters} virtual counters."
        )
    }

    fn store<'a>(profiler: &Profiler, text: &'a [u8]) -> Result<(), Refusal<'a>> {
        profiler.set_rate(text)
    }
}

struct Settings;

impl Text for Settings {
    fn show(profiler: &Profiler, out: &mut dyn Write) -> fmt::Result {
        writeln!(out, "{}", profiler.defaults())
    }

    fn store<'a>(profiler: &Profiler, text: &'a [u8]) -> Result<(), Refusal<'a>> {
        profiler.set_defaults(text)
    }
}

struct Stats;

impl Text for Stats {
    fn show(profiler: &Profiler, out: &mut dyn Write) -> fmt::Result {
        let mut line = |name: fmt::Arguments<'_>, books: &Books| {
            out.write_fmt(name)?;
            for (name, total) in Books::NAMES.iter().zip(books.totals()) {
                write!(out, " {name}={total}")?;
            }
            writeln!(out)
        };
        profiler.with_ledger(|ledger| {
            for (cpu, books) in ledger.cpus() {
                line(format_args!("cpu{cpu}"), books)?;
            }
            line(format_args!("total"), &ledger.total())
        })
    }
}

struct Events;

impl Text for Events {
    fn show(_: &Profiler, out: &mut dyn Write) -> fmt::Result {
        const STATES: [&str; 4] = ["interrupts", "counts", "busy", "absent"];
        Event::named().try_for_each(|event| {
            let mut cpus_by_state = [None::<Cpus>; STATES.len()];
            for (cpu, result) in sampler::probe(event) {
                let index = match result {
                    Ok(true) => 0,
                    Ok(false) => 1,
                    Err(Failure::Taken) => 2,
                    Err(_) => 3,
                };
                cpus_by_state[index].get_or_insert_default().insert(cpu);
            }
            let is_uniform = cpus_by_state.iter().flatten().count() == 1;
            (STATES.iter().zip(&cpus_by_state)).try_for_each(|(state, cpus)| match cpus {
                None => Ok(()),
                Some(_) if is_uniform => writeln!(out, "{event} {state}"),
                Some(cpus) => writeln!(out, "{event} {state} cpus={cpus}"),
            })
        })
    }
}

/// An open text file. A read from its start takes a snapshot, which later reads go on with.
#[pin_data]
struct TextFile<T> {
    profiler: Arc<Profiler>,
    #[pin]
    snapshot: Mutex<Snapshot>,
    kind: PhantomData<T>,
}

struct Snapshot(KVVec<u8>);

impl Write for Snapshot {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0
            .extend_from_slice(text.as_bytes(), GFP_KERNEL)
            .map_err(|_| fmt::Error)
    }
}

impl<T: Text> Operations for TextFile<T> {
    type Context = Context;
    const IS_STREAM: bool = false;

    fn open(Context { profiler, .. }: &Context) -> Result<Pin<KBox<Self>>> {
        let file = pin_init!(Self {
            profiler: profiler.clone(),
            snapshot <- new_mutex!(Snapshot(KVVec::new())),
            kind: PhantomData,
        });
        KBox::pin_init(file, GFP_KERNEL)
    }

    fn read(&self, out: &mut UserSliceWriter, position: &mut i64, _: bool) -> Result<usize> {
        let mut snapshot = self.snapshot.lock();
        if *position == 0 || snapshot.0.is_empty() {
            snapshot.0.clear();
            T::show(&self.profiler, &mut *snapshot).map_err(|_| ENOMEM)?;
        }
        out.write_slice_file(&snapshot.0, position)
    }

    fn write(&self, input: UserSliceReader) -> Result {
        T::store(&self.profiler, &words(input)?).map_err(log)
    }
}
