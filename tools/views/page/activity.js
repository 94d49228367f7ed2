// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Measures how active each CPU and thread was in the selected time, and ranks the threads by it.

import { IDLE, bounds, calls, countBefore, samples } from 'rprof/data';
import { getEvent, getLanes } from 'rprof/events';
import { getOverlap, getRecordedTime } from 'rprof/range';
import { derived, state } from 'rprof/state';
import { threadOfArc, threadOfSample, threads } from 'rprof/threads';

/**
 * @typedef {import('rprof/state').Span} Span
 * @typedef {object} Activity Fractions of the recorded time, or of the total if that is not CPU time.
 * @property {Map<number, number>} cpus By CPU number.
 * @property {Float64Array} threads By index in `threads`, on the selected CPU if there is one.
 */

/** The time that the timeline shows. @returns {Span} */
export const getVisibleRange = () => state.window ?? bounds;

/**
 * The microseconds of `range` that one sample of `lane` represents.
 * @param {ReturnType<typeof getLanes>[number]} lane
 * @param {Span} range
 */
function getSampleDuration({ tables, period, session }, range) {
  const [first, end] = range.map((time) => countBefore(tables, time));
  if (first === end) return period;
  // The tables that end in `range` can cover more or less time than it does.
  const tableDuration = tables[end - 1] - (tables[first - 1] ?? 0);
  return (period * getOverlap(range, session)) / Math.max(tableDuration, 1);
}

/** @param {Span} range @returns {Activity} */
function measureSamples(range) {
  const { isClock } = getEvent();
  const includesIdle = !isClock && !state.busy;
  /** @type {Map<number, number>} */
  const cpuSums = new Map();
  const threadSums = new Float64Array(threads.length);
  let total = 0;
  for (const lane of getLanes()) {
    const [first, end] = range.map((time) => countBefore(lane.times, time));
    const scale = isClock ? getSampleDuration(lane, range) : 1;
    const isCpuSelected = state.cpu === null || state.cpu === lane.cpu;
    let laneSum = 0;
    for (let index = first; index < end; index++) {
      const sample = lane.samples[index];
      if (!includesIdle && samples.modes[sample] === IDLE) continue;
      const amount = scale * (lane.weights[index] ?? 1);
      laneSum += amount;
      if (isCpuSelected) threadSums[threadOfSample[sample]] += amount;
    }
    cpuSums.set(lane.cpu, (cpuSums.get(lane.cpu) ?? 0) + laneSum);
    total += laneSum;
  }
  const divisor = Math.max(isClock ? getRecordedTime(range) : total, 1);
  return {
    cpus: new Map([...cpuSums].map(([cpu, sum]) => [cpu, sum / divisor])),
    threads: threadSums.map((sum) => sum / divisor),
  };
}

/** @returns {Activity} */
function measureCalls() {
  const threadSums = new Float64Array(threads.length);
  threadOfArc.forEach((thread, arc) => (threadSums[thread] += calls.selfTimes[arc]));
  const total = threadSums.reduce((sum, time) => sum + time, 0);
  return { cpus: new Map(), threads: threadSums.map((sum) => sum / Math.max(total, 1)) };
}

const getVisibleActivity = derived(() => [getLanes(), state.window, state.cpu, state.busy], () =>
  (calls.isOnlyData ? measureCalls() : measureSamples(getVisibleRange())));

/** The activity in the selected range, or in the visible time if there is no range. */
export const getActivity = derived(() => [getVisibleActivity(), state.range], () =>
  (state.range ? measureSamples(state.range) : getVisibleActivity()));

/**
 * The indexes of the threads that have a lane, most active in the selected range first. Those that ran
 * only outside it follow, so that the timeline keeps its height during a drag.
 */
export const rankThreads = derived(() => [getActivity(), state.thread], () => {
  const selected = getActivity().threads;
  const visible = getVisibleActivity().threads;
  return [...threads.keys()]
    .filter((thread) => calls.isOnlyData || selected[thread] > 0 || visible[thread] > 0 || thread === state.thread)
    .sort((left, right) => selected[right] - selected[left] || visible[right] - visible[left]);
});
