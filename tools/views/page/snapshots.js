// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Selects the memory snapshots that enclose the selected time, and the slab caches to list for them.

import { memory, sessions } from 'rprof/data';
import { isSessionSelected } from 'rprof/events';
import { derived, state } from 'rprof/state';

/** @typedef {import('rprof/data').Frame} Frame */

/** This many slab caches are listed for their growth, and as many for their size. */
const CACHE_COUNT = 10;

const framesBySession = Map.groupBy(memory.frames, (frame) => frame.session);

/** The snapshots of the session with index `session`, by rising time. @param {number} session */
export const getSessionFrames = (session) => framesBySession.get(session) ?? [];

/** In each selected session, the snapshots in the range and the nearest on each side of it. */
const selectFrames = derived(() => [state.range, state.recording], () => {
  const selectedSessions = [...framesBySession.keys()].filter(isSessionSelected);
  if (!state.range) return selectedSessions.flatMap(getSessionFrames);
  const [from, to] = state.range;
  return selectedSessions.filter((session) => from < sessions[session].duration).flatMap((session) => {
    const frames = getSessionFrames(session);
    const firstTime = frames.findLast(({ time }) => time <= from)?.time ?? from;
    const lastTime = frames.find(({ time }) => time >= to)?.time ?? to;
    return frames.filter(({ time }) => firstTime <= time && time <= lastTime);
  });
});

/**
 * The snapshots that the slider covers, the one that is shown, and the one that its growth is measured from.
 * @returns {{frames: Frame[], shown: Frame, baseline: Frame} | null} Null if there are no snapshots.
 */
export function selectSnapshots() {
  const frames = selectFrames();
  const shown = frames.find((frame) => frame === memory.frames[state.frame ?? -1]) ?? frames.at(-1);
  if (!shown) return null;
  return { frames, shown, baseline: frames.find(({ session }) => session === shown.session) ?? shown };
}

/**
 * The slab caches that are largest in `shown` or have changed most since `baseline`, by falling growth.
 * @param {Frame} shown
 * @param {Frame} baseline
 */
export function listCaches(shown, baseline) {
  const sizes = new Map(shown.caches);
  const baselineSizes = new Map(baseline.caches);
  const caches = [...new Set([...sizes.keys(), ...baselineSizes.keys()])].map((name) => {
    const size = sizes.get(name) ?? 0;
    return { name, size, growth: size - (baselineSizes.get(name) ?? 0) };
  });
  caches.sort((left, right) => right.growth - left.growth || right.size - left.size);
  const grown = caches.filter(({ growth }) => growth > 0).slice(0, CACHE_COUNT);
  const shrunk = caches.filter(({ growth }) => growth < 0).slice(-CACHE_COUNT);
  const largest = caches.toSorted((left, right) => right.size - left.size).slice(0, CACHE_COUNT);
  const listed = new Set([...grown, ...shrunk, ...largest]);
  return caches.filter((cache) => listed.has(cache));
}
