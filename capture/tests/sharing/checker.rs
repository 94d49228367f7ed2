// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs a model under loom, and proves that it would notice the loss of any one ordering.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::panic::{Location, catch_unwind};
use std::sync::atomic::Ordering;

type Site = &'static Location<'static>;

// Loom runs all of a model's threads on the test's own.
thread_local! {
    /// The operations that have asked for more than `Relaxed`.
    static ORDERED: RefCell<BTreeSet<Site>> = const { RefCell::new(BTreeSet::new()) };
    static WEAKENED: Cell<Option<Site>> = const { Cell::new(None) };
}

/// The ordering that the calling operation gets.
#[track_caller]
pub(crate) fn granted(asked: Ordering) -> Ordering {
    let site = Location::caller();
    if asked == Ordering::Relaxed || WEAKENED.get() == Some(site) {
        return Ordering::Relaxed;
    }
    ORDERED.with_borrow_mut(|sites| sites.insert(site));
    asked
}

/// Requires `model` to hold in every execution in which threads are preempted at most so often,
/// and to fail once any one operation is `Relaxed`.
pub(crate) fn check(preemptions: usize, model: fn()) {
    let explore = || {
        let mut checker = loom::model::Builder::new();
        checker.preemption_bound = Some(preemptions);
        checker.check(model);
    };
    explore();
    let sites = ORDERED.take();
    assert!(!sites.is_empty(), "the code does not use loom's atomics");
    for site in sites {
        WEAKENED.set(Some(site));
        let outcome = catch_unwind(explore);
        WEAKENED.set(None);
        assert!(outcome.is_err(), "the model holds without {site}");
    }
}
