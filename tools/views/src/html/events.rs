// SPDX-License-Identifier: MIT OR Apache-2.0

//! The events that the page can switch between.

use rprof_analysis::Profile;
use rprof_analysis::profile::Sample;
use rprof_analysis::timeline::Lane;
use serde::Serialize;

/// One event. Its samples and their times are serialized by `stacks` and `times`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Event<'a> {
    name: String,
    /// The number of events in one sample.
    period: u64,
    /// Whether its samples measure CPU time.
    is_clock: bool,
    /// Whether the page opens with it. The sample statistics are those of this event.
    is_default: bool,
    #[serde(skip)]
    pub(super) samples: &'a [(Sample, u64)],
    #[serde(skip)]
    pub(super) timeline: &'a [Lane],
}

/// The events of `profile`, or only the timer if it has none.
pub(super) fn list_events(profile: &Profile) -> Vec<Event<'_>> {
    let timer = || Event {
        name: rprof_wire::events::Event::CLOCK.to_string(),
        period: 1,
        is_clock: true,
        is_default: true,
        samples: &profile.samples,
        timeline: &profile.timeline,
    };
    if profile.events.is_empty() {
        return vec![timer()];
    }
    let events = profile.events.iter().enumerate().map(|(index, event)| {
        let is_default = index == profile.shown_event;
        let (samples, timeline) = if is_default {
            (&profile.samples, &profile.timeline)
        } else {
            (&event.samples, &event.timeline)
        };
        Event {
            name: event.event.to_string(),
            period: event.count,
            is_clock: event.event.is_clock(),
            is_default,
            samples,
            timeline,
        }
    });
    events.collect()
}
