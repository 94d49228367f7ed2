// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Time ranges: their text form, their alignment to aggregation tables, and the recorded time in them.

import { bounds, countBefore, sessions } from 'rprof/data';
import { getLanes, isSessionSelected } from 'rprof/events';
import { derived } from 'rprof/state';
import { seconds } from 'rprof/wording';

/** @typedef {import('rprof/state').Span} Span */

/** Each CPU ends a table on its own timer. Table ends within this many microseconds count as one. */
const TABLE_SKEW = 500_000;

/** Formats `range` as `--time` takes it, or as an empty string if it is null. @param {Span | null} range */
export const formatRange = (range) => range?.map(seconds).join('-') ?? '';

/**
 * Parses seconds in the syntax of `--time` (`1.5-4`, `10-`, `-2`), and clamps them to the timeline.
 * @param {string} text
 * @returns {Span | null} Null if `text` is malformed, or has no time in common with the timeline.
 */
export function parseRange(text) {
  const limits = text.split(/\.\.|[-–,]/);
  if (limits.length !== 2) return null;
  const [from, to] = limits.map((limit, side) => {
    const digits = limit.trim().replace(/s$/i, '').trim();
    return digits ? Math.round(Number(digits) * 1e6) : bounds[side];
  });
  const start = Math.max(from, bounds[0]);
  const end = Math.min(to, bounds[1]);
  return start < end ? [start, end] : null;
}

/** The times at which a range separates whole tables on every CPU. Empty without tables. */
export const getTableBoundaries = derived(() => [getLanes()], () => {
  const tableEnds = Float64Array.from(getLanes().flatMap((lane) => [...lane.tables])).sort();
  if (tableEnds.length === 0) return [];
  const boundaries = [];
  for (let first = 0; first < tableEnds.length; ) {
    first = countBefore(tableEnds, tableEnds[first] + TABLE_SKEW);
    // A table's samples have its end time, and a range excludes its own end.
    boundaries.push(tableEnds[first - 1] + 1);
  }
  return [bounds[0], ...boundaries.filter((time) => bounds[0] < time && time < bounds[1]), bounds[1]];
});

/**
 * Moves each end of `range` to the nearest table boundary, keeping at least one table.
 * @param {Span} range
 * @returns {Span} `range` itself if there are no tables.
 */
export function snapRange(range) {
  const boundaries = getTableBoundaries();
  if (boundaries.length === 0) return range;
  /** @param {number} time @returns {Span} */
  const findTable = (time) => {
    const end = Math.min(Math.max(countBefore(boundaries, time), 1), boundaries.length - 1);
    return [boundaries[end - 1], boundaries[end]];
  };
  const [from, to] = range.map((time) => {
    const [start, end] = findTable(time);
    return time - start < end - time ? start : end;
  });
  return from < to ? [from, to] : findTable((range[0] + range[1]) / 2);
}

/**
 * The microseconds of `range` that precede the end of the session with index `session`.
 * @param {Span} range
 * @param {number} session
 */
export const getOverlap = ([from, to], session) => Math.max(Math.min(to, sessions[session].duration) - from, 0);

/** The microseconds of `range` that were recorded, summed over the selected sessions. @param {Span} range */
export const getRecordedTime = (range) =>
  sessions.reduce((sum, _, session) => sum + (isSessionSelected(session) ? getOverlap(range, session) : 0), 0);
