// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names the threads and functions of dumps, as those of samples are named.

use foldhash::HashMap;
use rprof_symbols::Detail;
use rprof_wire::books::Books;
use rprof_wire::calls::{CPU, NO_CALLER, SPACE};

use super::dumps::Dump;
use super::{Arc, End, Run};
use crate::places::{Places, Scope};
use crate::table::Id;
use crate::tally::nobody;
use crate::{Filter, text};

/// Adds the counts in `dump` to the profile that `places` is making.
pub(super) fn name<'a>(dump: &'a Dump, filter: &Filter, places: &mut Places<'a>) {
    let scope = Scope::User {
        cpu: CPU,
        space: SPACE,
        process: Default::default(),
    };
    let scope = places.enter(&dump.catalog, scope);
    let arcs = arcs(dump, scope, filter, places);
    places.profile.calls.runs.push(run(dump, &arcs, filter));
    places.profile.calls.arcs.extend(arcs);
}

fn run(dump: &Dump, arcs: &[Arc], filter: &Filter) -> Run {
    let catalog = &dump.catalog;
    let task = |thread| catalog.tasks.get(&(CPU, thread));
    let mut books = Books {
        recorded: arcs.iter().map(|arc| arc.own).sum(),
        ..Books::default()
    };
    // The time of an unknown thread is selected only if that of every known thread is.
    let keeps_all_threads = (catalog.tasks.values()).all(|task| filter.keeps_thread(&task.thread));
    for clock in &dump.clocks {
        let is_selected =
            task(clock.thread).map_or(keeps_all_threads, |task| filter.keeps_thread(&task.thread));
        books.due += clock.due;
        books.filtered += if is_selected {
            clock.outside
        } else {
            clock.due
        };
    }
    // Some clocks may be in a packet that is missing.
    books.due = books.due.max(books.recorded + books.filtered);
    books.missed = books.due - books.recorded - books.filtered;
    let (packets, task) = (dump.order.packets(), catalog.tasks.values().next());
    Run {
        board: catalog.board.clone(),
        process: task.map(|task| task.thread.process.clone()),
        duration: dump.time,
        exited: dump.is_last,
        is_whole: dump.order.ended() && packets.missing + packets.malformed == 0,
        uncounted: dump.uncounted,
        books,
    }
}

fn arcs(dump: &Dump, scope: Id<Scope>, filter: &Filter, places: &mut Places<'_>) -> Vec<Arc> {
    let (mut threads, mut arcs, mut doubts) = (HashMap::default(), Vec::new(), Vec::new());
    for arc in &dump.arcs {
        let thread = *threads.entry(arc.thread).or_insert_with(|| {
            let task = dump.catalog.tasks.get(&(CPU, arc.thread));
            let thread = task.map_or_else(|| nobody("[unknown]"), |task| task.thread.clone());
            (filter.keeps_thread(&thread)).then(|| places.profile.threads.intern(thread))
        });
        let Some(thread) = thread else {
            continue;
        };
        let mut end = |address| {
            let place = places.find(scope, address);
            End {
                function: places[place].function,
                address: places[place].code.as_ref().map(|code| code.1.0),
            }
        };
        let (caller, callee) = (
            (arc.caller != NO_CALLER).then(|| end(arc.caller)),
            end(arc.callee),
        );
        // Overloads share a name, so to a report one that calls another is a recursion.
        let recurs = caller.is_some_and(|caller| caller.function == callee.function);
        doubts.extend((arc.site != 0).then_some((arcs.len(), arc.site)));
        arcs.push(Arc {
            thread,
            caller,
            callee,
            calls: arc.calls,
            own: arc.own,
            total: if recurs { 0 } else { arc.total },
        });
    }
    if !doubts.is_empty() {
        correct_callers(&mut arcs, &doubts, scope, places);
    }
    arcs
}

/// When a jump leaves an inlined function for the one that holds it, the stack shows nothing, so
/// later calls seem to be its own. Debug information knows whose each call site is.
fn correct_callers(
    arcs: &mut [Arc],
    doubts: &[(usize, u64)],
    scope: Id<Scope>,
    places: &mut Places<'_>,
) {
    let name = |places: &Places<'_>, end: End| places.profile.functions[end.function].name.clone();
    let ends = arcs
        .iter()
        .flat_map(|arc| arc.caller.into_iter().chain([arc.callee]));
    let counted: HashMap<_, _> = ends.map(|end| (name(places, end), end)).collect();
    for &(index, site) in doubts {
        let (arc, place) = (&mut arcs[index], places.find(scope, site));
        let Some((file, address)) = &places[place].code else {
            continue;
        };
        let frames = file.frames(*address, Detail::Lines);
        let described = frames.iter().filter(|frame| frame.line.is_some());
        let names = described.filter_map(|frame| Some(text(frame.name.as_ref()?.as_bytes())));
        let mut names: Vec<_> = names.collect();
        if arc
            .caller
            .is_some_and(|caller| names.contains(&name(places, caller)))
        {
            continue;
        }
        // The site of an inlined callee is its own call of the hook.
        if names.len() > 1 && names[0] == name(places, arc.callee) {
            names.remove(0);
        }
        let caller = names.first().and_then(|name| counted.get(name));
        arc.caller = caller.copied().or(arc.caller);
    }
}
