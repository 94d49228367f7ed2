// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Groups the profile's threads by TID, as `-t TID` does. A thread has a new entry after `exec` or a rename.

import { calls, samples, threads as entries } from 'rprof/data';

/**
 * @typedef {object} Thread
 * @property {string} key Its TID, or its name if it has none, like `[softirq]`.
 * @property {number} tid
 * @property {string} name All its names, the one with the most samples first.
 * @property {string} title Its names, its TID and its processes.
 */

const sampleCounts = new Float64Array(entries.length);
samples.threads.forEach((entry, sample) => (sampleCounts[entry] += samples.counts[sample]));

const sortedEntries = [...entries.keys()].sort((left, right) => sampleCounts[right] - sampleCounts[left]);
const groups = [...Map.groupBy(sortedEntries, (entry) => String(entries[entry].tid || entries[entry].name))];

/** @param {string[]} texts */
const joinDistinct = (texts) => [...new Set(texts)].join(', ');

/** @type {Thread[]} */
export const threads = groups.map(([key, indexes]) => {
  const members = indexes.map((index) => entries[index]);
  const { tid } = members[0];
  const name = joinDistinct(members.map((member) => member.name));
  const processes = joinDistinct(members.map(({ process, pid }) => `${process} ${pid}`));
  return { key, tid, name, title: tid ? `${name} ${tid}, in the process ${processes}` : name };
});

const threadOfEntry = new Uint32Array(entries.length);
groups.forEach(([, indexes], thread) => indexes.forEach((index) => (threadOfEntry[index] = thread)));

/** The index in `threads` of each distinct sample. */
export const threadOfSample = samples.threads.map((entry) => threadOfEntry[entry]);
/** The index in `threads` of each arc. */
export const threadOfArc = calls.threads.map((entry) => threadOfEntry[entry]);

/** `worker 12`. @param {number} index An index of `threads`. */
export function formatThread(index) {
  const { name, tid } = threads[index];
  return tid ? `${name} ${tid}` : name;
}
