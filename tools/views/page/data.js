// SPDX-License-Identifier: MIT OR Apache-2.0

// Unpacks what `src/html.rs` wrote into the page. Times become microseconds since the start of
// their own session, as for `--time`, so the sessions overlap on the timeline.

import { part } from 'rprof/dom';

/**
 * @typedef {{title: string, numbers: number, rows: string[][]}} Table
 * @typedef {{title: string, lines: [string, string][], filter: string, notes: string[], tables: Table[]}} Books
 * @typedef {{session: number, time: number, caption: string[], totals: number[],
 *   caches: [string, number][], rows: [string, string, string][]}} Frame
 * @typedef {object} Written
 * @property {Books} books
 * @property {{name: string, period: number, isClock: boolean, isDefault: boolean}[]} events
 * @property {{isOnlyData: boolean} &
 *   Record<'threads' | 'callers' | 'callees' | 'counts' | 'selfTimes' | 'totalTimes', string>} calls
 * @property {{objects: [string, string, string][], names: string[], owners: string,
 *   threads: [string, number, string, number][], parents: string, labels: string,
 *   samples: Record<'events' | 'boxes' | 'threads' | 'cpus' | 'modes' | 'counts', string>}} stacks
 * @property {{sessions: [string, number][], filter: [number, number],
 *   lanes: {event: number, session: number, cpu: number, period: number, steps: string, samples: string,
 *     weights: string, tables: string}[],
 *   counters: {session: number, name: string, readings: [number, number][]}[]}} times
 * @property {{kinds: [string, number[]][], frames: Frame[], count: number}} memory
 */

/** @type {Written} */
const written = JSON.parse(part('data').textContent ?? '');
part('data').remove();
const { stacks, times } = written;

/** @param {string} text Numbers in LEB128, in Base64. */
function numbers(text) {
  const bytes = atob(text);
  const values = new Float64Array(bytes.length);
  let count = 0;
  for (let at = 0, scale = 1; at < bytes.length; at++) {
    const byte = bytes.charCodeAt(at);
    values[count] += (byte & 0x7f) * scale;
    scale = byte < 0x80 ? 1 : scale * 0x80;
    if (byte < 0x80) count++;
  }
  return values.slice(0, count);
}

/** @param {string} text */
const indexes = (text) => new Uint32Array(numbers(text));

export const MODES = ['user', 'kernel', 'softirq', 'idle'];
export const IDLE = MODES.indexOf('idle');

export const books = written.books;
export const events = written.events;
/** The functions' names, and after them those of the boxes that stand for no function. */
export const names = stacks.names;
export const objects = stacks.objects.map(([name, path, kind]) => ({ name, path, kind }));
/** Each function's index in `objects`. */
export const owners = indexes(stacks.owners);
export const threads = stacks.threads.map(([name, tid, process, pid]) => ({ name, tid, process, pid }));
/** The tree of all stacks as it was written. `rprof/tree` has it in a handier order. */
export const boxes = { steps: indexes(stacks.parents), labels: indexes(stacks.labels) };

/** The distinct samples, a column each. */
export const samples = {
  events: indexes(stacks.samples.events),
  boxes: indexes(stacks.samples.boxes),
  threads: indexes(stacks.samples.threads),
  cpus: indexes(stacks.samples.cpus),
  modes: indexes(stacks.samples.modes),
  counts: numbers(stacks.samples.counts),
};

/** The arcs of exact call counts, a column for each field. */
export const calls = {
  isOnlyData: written.calls.isOnlyData,
  threads: indexes(written.calls.threads),
  callers: indexes(written.calls.callers),
  callees: indexes(written.calls.callees),
  counts: numbers(written.calls.counts),
  selfTimes: numbers(written.calls.selfTimes),
  totalTimes: numbers(written.calls.totalTimes),
};

export const sessions = times.sessions.map(([headline, duration]) => ({ headline, duration }));

/**
 * One CPU's samples of one event in one session: when each was taken, its index in `samples`, and
 * for how many it stands. There are no weights if that is always one.
 */
export const lanes = times.lanes.map(({ event, session, cpu, period, steps, samples, weights, tables }) => {
  const moments = numbers(steps);
  for (let at = 1; at < moments.length; at++) moments[at] += moments[at - 1];
  const tableEnds = numbers(tables);
  sessions[session].duration = Math.max(sessions[session].duration, (tableEnds.at(-1) ?? 0) + 1, (moments.at(-1) ?? 0) + 1);
  return {
    event, session, cpu, period: Math.max(period, 1),
    times: moments, samples: indexes(samples), weights: numbers(weights), tables: tableEnds,
  };
});

const maxDuration = sessions.reduce((max, { duration }) => Math.max(max, duration), 0);
/** The time that the page has samples of. @type {[number, number]} */
export const bounds = [times.filter[0], Math.max(Math.min(times.filter[1], maxDuration), times.filter[0] + 1)];

/** Each counter's readings, in a run for each session. */
export const counters = Map.groupBy(times.counters, ({ name }) => name);

export const memory = written.memory;

/**
 * How many of some rising times are before `time`.
 * @param {ArrayLike<number>} times
 * @param {number} time
 */
export function countBefore(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}
