// SPDX-License-Identifier: MIT OR Apache-2.0

// The table of functions, and beside it the callers and callees of one of them.

import { HAS_CALLS, sumCallsByFunction, sumCallsByNeighbor } from 'rprof/calls';
import { calls, names, objects, owners } from 'rprof/data';
import { make, part } from 'rprof/dom';
import { formatAmount, formatCount, getUnitHeading } from 'rprof/events';
import { setTabStop } from 'rprof/focus';
import { createListing } from 'rprof/listing';
import { change, derived, state } from 'rprof/state';
import { labels, matches, parents, totalsBy, weights } from 'rprof/tree';
import { counted, number, share } from 'rprof/wording';

/** @typedef {(one: number, other: number) => number} Order */

const CALLS_HEADING = HAS_CALLS ? ['Calls'] : [];
const SELF_TITLE = 'The function was running';
const TOTAL_TITLE = 'The function was anywhere on the stack';
/** A column without a heading has that of the unit. */
const COLUMNS = [
  { id: 'self', heading: 'Self', title: SELF_TITLE },
  { id: 'self-count', title: SELF_TITLE },
  { id: 'total', heading: 'Total', title: TOTAL_TITLE },
  { id: 'total-count', title: TOTAL_TITLE },
  ...CALLS_HEADING.map((heading) => ({ id: 'calls', heading, title: 'Exact calls in the whole run, on any CPU' })),
  { id: 'function', heading: 'Function', title: '' },
  { id: 'file', heading: 'File', title: '' },
];
export const COLUMN_IDS = COLUMNS.map(({ id }) => id);

const sums = derived(() => [weights()], () => {
  if (calls.isOnlyData) return { own: sumCallsByFunction().selfTimes, total: sumCallsByFunction().totalTimes };
  const own = new Float64Array(owners.length);
  weights().own.forEach((count, node) => {
    if (count) own[labels[node] >> 1] += count;
  });
  return { own, total: totalsBy(owners.length, (node) => labels[node] >> 1) };
});

/** The functions that have samples or calls and match the search, in the chosen order. */
const listed = derived(() => [sums(), matches(), state.sort, state.reversed], () => {
  const [{ own, total }, found, { compare }] = [sums(), matches(), new Intl.Collator('en')];
  const { counts, isInstrumented } = sumCallsByFunction();
  /** @type {Order} */
  const byOwn = (one, other) => own[other] - own[one] || total[other] - total[one];
  /** @type {Order} */
  const byTotal = (one, other) => total[other] - total[one] || own[other] - own[one];
  /** @type {Record<string, Order>} */
  const orders = {
    self: byOwn,
    'self-count': byOwn,
    total: byTotal,
    'total-count': byTotal,
    calls: (one, other) => counts[other] - counts[one] || byOwn(one, other),
    function: (one, other) => compare(names[one], names[other]),
    file: (one, other) => compare(objects[owners[one]].name, objects[owners[other]].name) || byOwn(one, other),
  };
  const functions = [...owners.keys()].filter((index) => (total[index] > 0 || isInstrumented[index]) && (found?.[index] ?? true));
  functions.sort(orders[state.sort]);
  return state.reversed ? functions.reverse() : functions;
});

/**
 * A share with a bar behind it, and its count.
 * @param {number} count
 * @param {number} whole
 */
function figures(count, whole) {
  const meter = make('span', { className: 'meter' }, share(count, whole));
  meter.style.setProperty('--share', `${(100 * count) / whole}%`);
  return [meter, formatCount(count)];
}

/** The cell of the Calls column, if there is one. @param {number | undefined} count */
const formatCalls = (count) => CALLS_HEADING.map(() => (count === undefined ? '' : number(count)));

const drawList = derived(() => [listed(), state.rows], () => {
  const [{ own, total }, whole] = [sums(), weights().under[0]];
  const { counts, isInstrumented } = sumCallsByFunction();
  const headings = COLUMNS.map(({ id, heading, title }) => {
    const onclick = () => change({ sort: id, reversed: id === state.sort && !state.reversed });
    const button = make('button', { className: 'link', title, onclick }, heading ?? getUnitHeading());
    button.dataset.focusKey = `sort-${id}`;
    return button;
  });
  const [element, more] = createListing('functions', headings, listed(), (index) => [
    ...figures(own[index], whole),
    ...figures(total[index], whole),
    ...formatCalls(isInstrumented[index] ? counts[index] : undefined),
  ]);
  const sortedCell = element.rows[0].cells[COLUMN_IDS.indexOf(state.sort)];
  sortedCell.ariaSort = sortedCell.matches('.number') !== state.reversed ? 'descending' : 'ascending';
  part('function-list').replaceChildren(element, more);
  return element;
});

const inspected = () => state.inspected ?? listed().at(0);

/** A sentence on the exact calls of the function `subject`, or an empty string. @param {number} subject */
function describeCalls(subject) {
  const { counts, externalCounts, isInstrumented } = sumCallsByFunction();
  if (!isInstrumented[subject]) return '';
  const external = externalCounts[subject] ? `, ${number(externalCounts[subject])} from code that is not instrumented` : '';
  return ` It had ${counted(counts[subject], 'call')} in the whole run${external}.`;
}

const drawCalls = derived(() => [sums(), inspected(), state.rows], () => {
  const subject = inspected();
  if (subject === undefined) return part('calls').replaceChildren(make('p', {}, 'No function has samples here.'));
  const [own, total, whole] = [sums().own[subject], sums().total[subject], weights().under[0]];

  /**
   * @param {'callers' | 'callees'} id
   * @param {string} heading
   * @param {(node: number) => number} near The subject's end of the call that leads to a node.
   * @param {(node: number) => number} far Its other end.
   */
  const side = (id, heading, near, far) => {
    const counts = totalsBy(owners.length, (node) =>
      labels[near(node)] >> 1 === subject ? labels[far(node)] >> 1 : Infinity);
    const neighbors = sumCallsByNeighbor(subject, id);
    if (calls.isOnlyData) neighbors.forEach(({ totalTime }, index) => (counts[index] = totalTime));
    const others = [...counts.keys()].filter((index) => counts[index] > 0 || neighbors.has(index));
    if (others.length === 0) return make('p', { className: 'faint' }, `No ${id} were ${calls.isOnlyData ? 'counted' : 'sampled'}.`);
    others.sort((one, other) => counts[other] - counts[one]);
    const headings = ['Share', getUnitHeading(), ...CALLS_HEADING, heading, 'File'];
    return make('div', { id }, ...createListing(id, headings, others, (index) =>
      [...figures(counts[index], total), ...formatCalls(neighbors.get(index)?.count)]));
  };
  part('calls').replaceChildren(
    make('h2', { tabIndex: -1 }, names[subject]),
    make('p', { className: 'faint' }, `${share(own, whole)} self and ${share(total, whole)} total, in `,
      `${objects[owners[subject]].path}. Shares below are of its ${formatAmount(total)}.`, describeCalls(subject)),
    side('callers', 'Called from', (node) => node, (node) => parents[node]),
    side('callees', 'Calls to', (node) => parents[node], (node) => node),
  );
});

/** Scrolls the list, and only the list, to the inspected function after a search or a new selection. */
const revealInspected = derived(() => [matches(), state.inspected], () => {
  const list = part('function-list');
  const row = list.querySelector('[aria-selected=true]');
  if (!row) return;
  const offset = row.getBoundingClientRect().top - list.getBoundingClientRect().top;
  if (offset < 0 || offset >= list.clientHeight) list.scrollTop += offset - list.clientHeight / 2;
});

export function drawFunctions() {
  const rows = [...drawList().tBodies[0].rows];
  const selectedRow = rows.find((row) => row.dataset.function === String(inspected()));
  for (const row of rows) row.setAttribute('aria-selected', String(row === selectedRow));
  setTabStop(rows, selectedRow);
  revealInspected();
  drawCalls();
}
