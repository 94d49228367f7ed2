// SPDX-License-Identifier: MIT OR Apache-2.0

// What the reader has chosen. Every change goes through `change`, and the page is then redrawn.

/**
 * @typedef {[number, number]} Span Microseconds, from the first up to but without the second.
 * @typedef {object} State
 * @property {number} event The index of the event whose samples are shown.
 * @property {number | null} recording Only this session's samples, by its index.
 * @property {Span | null} range Only the samples in this time.
 * @property {number | null} cpu Only this CPU's.
 * @property {number | null} thread Only this thread's, by its index.
 * @property {boolean} busy Only those that are not idle.
 * @property {Span | null} window What the timeline is zoomed to.
 * @property {number} threadLanes How many threads have a lane.
 * @property {string} tab The id of the panel that shows.
 * @property {string} search
 * @property {boolean} inverted
 * @property {number[]} zoom The labels that lead to the box that fills the flame graph.
 * @property {number[]} invertedZoom The same for the inverted graph.
 * @property {string} sort The ID of the column that orders the functions.
 * @property {boolean} reversed
 * @property {number} rows How many functions are listed.
 * @property {number | null} inspected The function whose calls show.
 * @property {number | null} frame The snapshot of memory that shows.
 * @property {boolean} dark
 * @property {string} size The window's, so that what is drawn can depend on it.
 */

/** @type {State} */
export const state = {
  event: 0,
  recording: null,
  range: null,
  cpu: null,
  thread: null,
  busy: false,
  window: null,
  threadLanes: 5,
  tab: 'flame',
  search: '',
  inverted: false,
  zoom: [],
  invertedZoom: [],
  sort: 'self',
  reversed: false,
  rows: 200,
  inspected: null,
  frame: null,
  dark: false,
  size: '',
};

/** @type {(() => void)[]} */
const views = [];
let pending = false;

/** Has `draw` called after every change. @param {() => void} draw */
export const watch = (draw) => void views.push(draw);

/** @param {Partial<State>} changes */
export function change(changes) {
  Object.assign(state, changes);
  if (pending) return;
  pending = true;
  requestAnimationFrame(() => {
    pending = false;
    views.forEach((draw) => draw());
  });
}

/**
 * Makes a function that calls `compute` again only when one of its `inputs` has changed.
 * @template T
 * @param {() => unknown[]} inputs
 * @param {() => T} compute
 * @returns {() => T}
 */
export function derived(inputs, compute) {
  /** @type {{inputs: unknown[], value: T} | undefined} */
  let last;
  return () => {
    const now = inputs();
    if (!last?.inputs.every((input, index) => input === now[index])) last = { inputs: now, value: compute() };
    return last.value;
  };
}
