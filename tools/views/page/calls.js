// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Sums the exact call counts of the selected thread by function, and by caller or callee.

import { calls, owners } from 'rprof/data';
import { derived, state } from 'rprof/state';
import { threadOfArc } from 'rprof/threads';

export const HAS_CALLS = calls.counts.length > 0;

/** The indexes of the selected thread's arcs. Arcs have no time or CPU, so no other filter applies. */
const selectArcs = derived(() => [state.thread], () =>
  [...threadOfArc.keys()].filter((arc) => state.thread === null || threadOfArc[arc] === state.thread));

/** The function that makes the calls of `arc`, or -1 if it is not instrumented. @param {number} arc */
const getCaller = (arc) => calls.callers[arc] - 1;

/** Arrays indexed by function. Times are in milliseconds. */
export const sumCallsByFunction = derived(() => [selectArcs()], () => {
  const createColumn = () => new Float64Array(owners.length);
  const sums = {
    isInstrumented: new Uint8Array(owners.length),
    counts: createColumn(),
    /** The part of `counts` that has no instrumented caller. */
    externalCounts: createColumn(),
    selfTimes: createColumn(),
    totalTimes: createColumn(),
  };
  for (const arc of selectArcs()) {
    const callee = calls.callees[arc];
    sums.isInstrumented[callee] = 1;
    sums.counts[callee] += calls.counts[arc];
    sums.selfTimes[callee] += calls.selfTimes[arc];
    sums.totalTimes[callee] += calls.totalTimes[arc];
    if (getCaller(arc) < 0) sums.externalCounts[callee] += calls.counts[arc];
    else sums.isInstrumented[getCaller(arc)] = 1;
  }
  return sums;
});

/**
 * The calls between the function `subject` and each of its callers or callees, by function index.
 * @param {number} subject
 * @param {'callers' | 'callees'} side
 */
export function sumCallsByNeighbor(subject, side) {
  /** @type {Map<number, {count: number, totalTime: number}>} */
  const neighbors = new Map();
  for (const arc of selectArcs()) {
    const ends = [getCaller(arc), calls.callees[arc]];
    const [neighbor, near] = side === 'callers' ? ends : ends.reverse();
    if (near !== subject || neighbor < 0) continue;
    const sum = neighbors.get(neighbor) ?? { count: 0, totalTime: 0 };
    sum.count += calls.counts[arc];
    sum.totalTime += calls.totalTimes[arc];
    neighbors.set(neighbor, sum);
  }
  return neighbors;
}
