// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// The selected event: its timeline lanes, and the unit in which its counts are shown.

import { calls, events, lanes, samples } from 'rprof/data';
import { derived, state } from 'rprof/state';
import { counted, number } from 'rprof/wording';

export const DEFAULT_EVENT = events.findIndex((event) => event.isDefault);

/** A unique name for each event. Merged recordings can have one event at several periods. */
export const eventNames = events.map(({ name, period }) =>
  (events.filter((event) => event.name === name).length > 1 ? `${name}/${period}` : name));

export const getEvent = () => events[state.event];

/** Whether the session with index `session` is in the selected recording. @param {number} session */
export const isSessionSelected = (session) => state.recording === null || session === state.recording;

/** The lanes of the selected event and recording. */
export const getLanes = derived(() => [state.event, state.recording], () =>
  lanes.filter((lane) => lane.event === state.event && isSessionSelected(lane.session)));

/** The count of each distinct sample, with zero for the samples of other events. */
export const getEventCounts = derived(() => [state.event], () =>
  samples.counts.map((count, sample) => (samples.events[sample] === state.event ? count : 0)));

/** The heading of a column of `formatCount` values. */
export function getUnitHeading() {
  if (calls.isOnlyData) return 'ms';
  return getEvent().isClock ? 'Samples' : getEvent().name;
}

/** Formats `sampleCount` in the selected event's unit, without naming the unit. @param {number} sampleCount */
export const formatCount = (sampleCount) => number(sampleCount * (getEvent().isClock ? 1 : getEvent().period));

/** `12 samples`, `6,000 page-faults` or `12 ms`. @param {number} sampleCount */
export function formatAmount(sampleCount) {
  const isInSamples = getEvent().isClock && !calls.isOnlyData;
  return isInSamples ? counted(sampleCount, 'sample') : `${formatCount(sampleCount)} ${getUnitHeading()}`;
}
