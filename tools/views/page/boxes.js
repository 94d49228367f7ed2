// SPDX-License-Identifier: MIT OR Apache-2.0

// Lays out the flame graph, either way up. Only boxes that are wide enough to see are opened.

import { names } from 'rprof/data';
import { derived, state } from 'rprof/state';
import { ends, labels, parents } from 'rprof/tree';
import { getZoomPath, getZoomScope } from 'rprof/zoom';

/**
 * @typedef {object} Box
 * @property {number} label As in `rprof/tree`.
 * @property {number} weight Its samples.
 * @property {Box | null} parent
 * @property {number[]} nodes The nodes of the tree that it stands for.
 * @property {number[]} shares In an inverted graph, the samples that each of those brings.
 * @property {Box[]} [children] Once they have been asked for.
 *
 * @typedef {{box: Box, left: number, width: number}} Placed
 */

const NARROWEST = 0.5;

/** @param {Box} parent @returns {Box[]} */
function callees(parent) {
  const [{ under }, [top], boxes] = [getZoomScope().weights, parent.nodes, /** @type {Box[]} */ ([])];
  for (let node = top + 1; node < ends[top]; node = ends[node]) {
    if (under[node]) boxes.push({ label: labels[node], weight: under[node], parent, nodes: [node], shares: [] });
  }
  return boxes;
}

/** @param {Box} parent @returns {Box[]} */
function callers(parent) {
  /** @type {Map<number, Box>} */
  const boxes = new Map();
  parent.nodes.forEach((callee, index) => {
    const node = parent.parent ? parents[callee] : callee;
    if (node === 0) return;
    const label = labels[node];
    let box = boxes.get(label);
    if (!box) boxes.set(label, (box = { label, weight: 0, parent, nodes: [], shares: [] }));
    box.weight += parent.shares[index];
    box.nodes.push(node);
    box.shares.push(parent.shares[index]);
  });
  return [...boxes.values()];
}

/**
 * Callees go by name, so that they keep their places as a filter moves. Callers go widest first.
 * @param {Box} box
 */
export function children(box) {
  /** @param {Box} box */
  const name = (box) => names[box.label >> 1];
  return (box.children ??= state.inverted
    ? callers(box).sort((one, other) => other.weight - one.weight)
    : callees(box).sort((one, other) => (name(one) < name(other) ? -1 : Number(name(one) > name(other)))));
}

const root = derived(() => [getZoomScope()], () => {
  const { own, under } = getZoomScope().weights;
  /** @type {Box} */
  const box = { label: labels[0], weight: under[0], parent: null, nodes: [], shares: [] };
  if (!state.inverted) return { ...box, nodes: [0] };
  own.forEach((count, node) => {
    if (count === 0) return;
    box.nodes.push(node);
    box.shares.push(count);
  });
  return box;
});

/** The boxes from the root to the one that is zoomed to, as far as the filters leave them. */
export const trail = derived(() => [root(), getZoomPath()], () => {
  const boxes = [root()];
  for (const label of getZoomPath()) {
    const next = children(boxes[boxes.length - 1]).find((box) => box.label === label);
    if (!next) break;
    boxes.push(next);
  }
  return boxes;
});

/** The labels that lead to a box. @param {Box} box */
export function pathTo(box) {
  const path = [];
  for (let step = box; step.parent; step = step.parent) path.push(step.label);
  return path.reverse();
}

/**
 * The boxes of each row, from the top.
 * @param {number} width
 * @returns {Placed[][]}
 */
export function layOut(width) {
  const rows = trail().map((box) => [{ box, left: 0, width }]);
  const scale = width / rows[rows.length - 1][0].box.weight;
  for (;;) {
    const row = [];
    for (let { box: parent, left } of rows[rows.length - 1]) {
      for (const box of children(parent)) {
        const width = box.weight * scale;
        if (width >= NARROWEST) row.push({ box, left, width });
        left += width;
      }
    }
    if (row.length === 0) return rows;
    rows.push(row);
  }
}
