// SPDX-License-Identifier: MIT OR Apache-2.0

// Applies the reader's filters to the samples, and shows in a bar which are in force.

import { IDLE, bounds, calls, countBefore, samples } from 'rprof/data';
import { make, part } from 'rprof/dom';
import { formatAmount, formatCount, getEvent, getEventCounts, getLanes } from 'rprof/events';
import { formatRange, getTableBoundaries } from 'rprof/range';
import { change, derived, state } from 'rprof/state';
import { formatThread, threadOfSample } from 'rprof/threads';
import { counted, seconds } from 'rprof/wording';

/** How often each distinct sample was taken in the chosen time. */
const inRange = derived(() => [state.range, getLanes()], () => {
  if (!state.range && state.recording === null) return getEventCounts();
  const counts = new Float64Array(samples.counts.length);
  for (const lane of getLanes()) {
    const [from, to] = (state.range ?? bounds).map((time) => countBefore(lane.times, time));
    for (let at = from; at < to; at++) counts[lane.samples[at]] += lane.weights[at] ?? 1;
  }
  return counts;
});

/** The same, with zero for those that the other filters leave out. */
export const chosen = derived(() => [inRange(), state.cpu, state.thread, state.busy], () => {
  const { cpu, thread, busy } = state;
  return inRange().map((count, sample) =>
    (cpu === null || samples.cpus[sample] === cpu) &&
    (thread === null || threadOfSample[sample] === thread) &&
    !(busy && samples.modes[sample] === IDLE) ? count : 0);
});

/**
 * @param {string} text
 * @param {Partial<import('rprof/state').State>} undo
 */
const chip = (text, undo) => make('button', { title: 'Remove this filter', onclick: () => change(undo) }, `${text} ×`);

export const drawFilters = derived(() => [chosen(), state.window], () => {
  const { range, cpu, thread, window } = state;
  const count = chosen().reduce((sum, count) => sum + count, 0);
  const recorded = getEventCounts().reduce((sum, count) => sum + count, 0);
  const sampleCount = !getEvent().isClock && getEvent().period > 1 ? ` (${counted(count, 'sample')})` : '';
  part('chosen').textContent = (count === recorded ? '' : `${formatCount(count)} of `) + formatAmount(recorded) + sampleCount;

  const chips = [];
  if (range) chips.push(chip(`${seconds(range[0])}–${seconds(range[1])} s`, { range: null }));
  if (cpu !== null) chips.push(chip(`CPU ${cpu}`, { cpu: null }));
  if (thread !== null) chips.push(chip(formatThread(thread), { thread: null }));
  part('chips').replaceChildren(...chips);
  part('chips').hidden = chips.length === 0;
  part('hint').hidden = chips.length > 0 || window !== null;
  part('hint').textContent =
    calls.isOnlyData ? 'Call counts have no timeline. Click a thread to see only that.'
    : getTableBoundaries().length ? 'Drag across the lanes to choose whole tables. Click a CPU or a thread.'
    : 'Drag across the lanes to choose a time. Click a CPU or a thread.';

  const target = formatRange(range) === formatRange(window) ? null : range;
  part('zoom').hidden = !range && !window;
  part('zoom').textContent = target ? 'Zoom to this time' : 'Zoom out';
  part('zoom').onclick = () => change({ window: target });
});
