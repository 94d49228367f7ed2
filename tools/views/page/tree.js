// SPDX-License-Identifier: MIT OR Apache-2.0

// The tree of all stacks, weighed by the chosen samples, and sums over it.
//
// Nodes are numbered depth first, so those under a node are the ones from it up to its end.

import { boxes, names, objects, owners, samples } from 'rprof/data';
import { chosen } from 'rprof/filters';
import { derived, state } from 'rprof/state';

const count = boxes.steps.length;
export const parents = new Uint32Array(count);
export const ends = new Uint32Array(count);
/** Twice the index of a node's name, and one more if it is inlined. */
export const labels = new Uint32Array(count);
/** The node whose machine code runs in each node: itself, unless it is inlined. */
export const running = new Uint32Array(count);
export const nodeOfBox = new Uint32Array(count);
{
  const sizes = new Uint32Array(count).fill(1);
  for (let box = count - 1; box > 0; box--) sizes[box - boxes.steps[box]] += sizes[box];
  for (let box = 0; box < count; box++) {
    // A node's end moves on as its children come.
    const parent = nodeOfBox[box - boxes.steps[box]];
    const node = (nodeOfBox[box] = ends[parent]);
    ends[parent] += sizes[box];
    ends[node] = node + 1;
    parents[node] = parent;
    labels[node] = boxes.labels[box];
    running[node] = labels[node] & 1 ? running[parent] : node;
  }
}

/** The file of a name, unless that stands for no function. @param {number} name */
export const objectOf = (name) => (name < owners.length ? objects[owners[name]] : undefined);

/**
 * Each node's self count, and the samples that pass through it.
 * @param {Float64Array} sampleCounts The count of each distinct sample.
 */
export function weighTree(sampleCounts) {
  const [own, under] = [new Float64Array(count), new Float64Array(count)];
  sampleCounts.forEach((count, sample) => {
    const node = nodeOfBox[samples.boxes[sample]];
    own[running[node]] += count;
    under[node] += count;
  });
  for (let node = count - 1; node > 0; node--) under[parents[node]] += under[node];
  return { own, under };
}

export const weights = derived(() => [chosen()], () => weighTree(chosen()));

/**
 * For each key, the samples with it on their stack: once each, however deep the recursion.
 * @param {number} keys How many there are. A node with a higher one is not counted.
 * @param {(node: number) => number} keyOf
 */
export function totalsBy(keys, keyOf) {
  const { under } = weights();
  const [totals, countedUpTo] = [new Float64Array(keys), new Uint32Array(keys)];
  for (let node = 1; node < count; node = under[node] ? node + 1 : ends[node]) {
    const key = keyOf(node);
    if (key < keys && countedUpTo[key] <= node) {
      totals[key] += under[node];
      countedUpTo[key] = ends[node];
    }
  }
  return totals;
}

/** Whether each name, or its file's, has the search in it. Null if there is no search. */
export const matches = derived(() => [state.search], () => {
  const wanted = state.search.trim().toLowerCase();
  /** @param {string | undefined} text */
  const has = (text) => text?.toLowerCase().includes(wanted) ?? false;
  return wanted ? names.map((name, index) => has(name) || has(objectOf(index)?.name)) : null;
});
