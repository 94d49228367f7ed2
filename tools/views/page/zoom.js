// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Carries the flame graph's zoom across an inversion.
//
// Each orientation has its own zoom path, and a path selects a set of samples. The graph shows only the
// samples that the other orientation's path selects.

import { names, samples } from 'rprof/data';
import { chosen } from 'rprof/filters';
import { derived, state } from 'rprof/state';
import { ends, labels, nodeOfBox, parents, running, weighTree, weights } from 'rprof/tree';

/** @type {Partial<import('rprof/state').State>} */
export const NO_ZOOM = { zoom: [], invertedZoom: [] };

export const isZoomed = () => state.zoom.length + state.invertedZoom.length > 0;

/** The labels from the root to the zoomed box, in the current orientation. */
export const getZoomPath = () => (state.inverted ? state.invertedZoom : state.zoom);

const getOtherPath = () => (state.inverted ? state.zoom : state.invertedZoom);

/** The state changes that zoom to `path`. The empty path resets both orientations. @param {number[]} path */
export function createZoomChanges(path) {
  if (path.length === 0) return NO_ZOOM;
  return state.inverted ? { invertedZoom: path } : { zoom: path };
}

/**
 * For each node, how many labels of `path` its stack matches from the outermost frame inward.
 * @param {number[]} path
 */
function matchOutermost(path) {
  const lengths = new Uint32Array(labels.length);
  const depths = new Uint32Array(labels.length);
  for (let node = 1; node < ends[0]; node++) {
    const parent = parents[node];
    depths[node] = depths[parent] + 1;
    const extendsMatch = lengths[parent] === depths[parent] && labels[node] === path[depths[parent]];
    lengths[node] = lengths[parent] + Number(extendsMatch);
  }
  return lengths;
}

/**
 * For each node, how many labels of `path` its stack matches from the running function outward.
 * @param {number[]} path
 */
function matchInnermost(path) {
  return running.map((innermost) => {
    let length = 0;
    for (let node = innermost; node !== 0 && labels[node] === path[length]; node = parents[node]) length++;
    return length;
  });
}

/**
 * The graph's node weights, and the part of the other orientation's path that restricts them: its longest
 * prefix that has samples under the filters.
 */
export const getZoomScope = derived(() => [weights(), state.inverted, getOtherPath()], () => {
  const path = getOtherPath();
  if (path.length === 0) return { weights: weights(), path };
  const lengthOfNode = state.inverted ? matchOutermost(path) : matchInnermost(path);
  const lengths = samples.boxes.map((box) => lengthOfNode[nodeOfBox[box]]);
  const maxLength = chosen().reduce((max, count, sample) => (count > 0 ? Math.max(max, lengths[sample]) : max), 0);
  const counts = chosen().map((count, sample) => (lengths[sample] === maxLength ? count : 0));
  return { weights: weighTree(counts), path: path.slice(0, maxLength) };
});

/** The text of the root box, which names the restriction. */
export function describeRoot() {
  const pathNames = getZoomScope().path.map((label) => names[label >> 1]);
  if (pathNames.length === 0) return names[labels[0] >> 1];
  return state.inverted ? `stacks through ${pathNames.at(-1)}` : `stacks that end in ${pathNames.join(' ← ')}`;
}
