// SPDX-License-Identifier: MIT OR Apache-2.0

// Paints the timeline's three kinds of lane: samples, a counter, and the uses of memory.

import { MODES, countBefore, memory, samples, sessions } from 'rprof/data';
import { colour, fresh } from 'rprof/dom';
import { formatAmount, getEvent, getLanes } from 'rprof/events';
import { getRecordedTime } from 'rprof/range';
import { getSessionFrames } from 'rprof/snapshots';
import { bytes, number, share } from 'rprof/wording';

/**
 * @typedef {import('rprof/state').Span} Span
 * @typedef {(time: number) => string[]} Describe What a painted lane shows at a time.
 */

/** A counter's tooltip has the values of at most this many sessions. */
const MAX_TOOLTIP_VALUES = 5;

/**
 * How much of each column of pixels each mode fills, for each of `rows` rows.
 *
 * A tick falls anywhere in its period, and stands for all of it. So each sample is spread over
 * one period that follows the last sample's if it can, and a busy CPU is solid at any zoom.
 * A table's samples are spread over the time since the previous table. An event that is not a
 * clock has no duration: its cells are a histogram, in which 1 is `peak` samples.
 * @param {Span} span
 * @param {number} columns
 * @param {number} rows
 * @param {Int32Array} rowOf Each distinct sample's row, or -1.
 */
export function cover([from, to], columns, rows, rowOf) {
  const cells = Array.from({ length: rows }, () => new Float32Array(columns * MODES.length));
  const scale = columns / (to - from);
  const { isClock } = getEvent();
  for (const { times, samples: taken, period, weights, tables } of getLanes()) {
    const first = countBefore(times, tables.length ? from : from - 20 * period);
    const last = countBefore(times, tables.length ? (tables[countBefore(tables, to)] ?? to) + 1 : to + period);
    for (let at = first, start = 0, end = -Infinity; at < last; at++) {
      const weight = weights[at] ?? 1;
      if (tables.length) {
        if (times[at] > end) [start, end] = [tables[countBefore(tables, times[at]) - 1] ?? 0, times[at]];
      } else if (isClock) {
        start = Math.min(Math.max(end, times[at] - weight * period), times[at]);
        end = start + weight * period;
      } else {
        start = from + Math.floor((times[at] - from) * scale) / scale;
        end = start + 1 / scale;
      }
      const row = rowOf[taken[at]];
      if (row < 0 || end <= start) continue;
      const density = (weight * (isClock ? period : 1 / scale)) / (end - start);
      const mode = samples.modes[taken[at]];
      const left = Math.max((start - from) * scale, 0);
      const right = Math.min((end - from) * scale, columns);
      for (let column = Math.floor(left); column < right; column++) {
        cells[row][column * MODES.length + mode] += density * (Math.min(right, column + 1) - Math.max(left, column));
      }
    }
  }

  let peak = 0;
  for (const rowCells of isClock ? [] : cells) {
    for (let column = 0; column < columns; column++) peak = Math.max(peak, sumColumn(rowCells, column));
  }
  // Overlapping sessions are averaged.
  const divisors = Array.from({ length: columns }, (_, column) =>
    (isClock ? Math.max(getRecordedTime([from + column / scale, from + (column + 1) / scale]) * scale, 1) : peak || 1));
  return { peak, cells: cells.map((rowCells) => rowCells.map((cell, index) => cell / divisors[Math.floor(index / MODES.length)])) };
}

/**
 * The sum of all modes in `column`.
 * @param {Float32Array} cells
 * @param {number} column
 */
const sumColumn = (cells, column) =>
  cells.subarray(column * MODES.length, (column + 1) * MODES.length).reduce((sum, cell) => sum + cell, 0);

/**
 * @param {HTMLCanvasElement} element
 * @param {Span} span
 * @param {Float32Array} cells One row of `cover`.
 * @param {number} peak As returned by `cover`.
 * @returns {Describe}
 */
export function paintSamples(element, [from, to], cells, peak) {
  const { pen, width, height } = fresh(element);
  const columns = cells.length / MODES.length;
  /** @param {number} column */
  const shares = (column) => {
    const modes = cells.subarray(column * MODES.length, (column + 1) * MODES.length);
    const sum = Math.max(modes.reduce((sum, part) => sum + part, 0), 1);
    return modes.map((part) => part / sum);
  };
  const all = Array.from({ length: columns }, (_, column) => shares(column));
  const filled = new Float32Array(columns);
  pen.scale(width / columns, height);
  MODES.forEach((name, mode) => {
    pen.fillStyle = colour(name);
    all.forEach((modes, column) => {
      filled[column] += modes[mode];
      if (modes[mode] > 0) pen.fillRect(column, 1 - filled[column], 1, modes[mode]);
    });
  });
  return (time) => {
    const column = Math.floor(((time - from) * columns) / (to - from));
    if (!getEvent().isClock) return [`${formatAmount(Math.round(sumColumn(cells, column) * peak))} in this pixel`];
    const modes = all[column] ?? [];
    const parts = MODES.flatMap((name, mode) => (modes[mode] > 0 ? `${share(Math.round(modes[mode] * 1000), 1000)} ${name}` : []));
    return [parts.join(', ') || 'no samples'];
  };
}

/**
 * A line from the counter's lowest value, at the bottom, to its highest.
 * @param {HTMLCanvasElement} element
 * @param {Span} span
 * @param {string} name
 * @param {[number, number][][]} runs
 * @returns {Describe}
 */
export function paintCounter(element, [from, to], name, runs) {
  const { pen, width, height } = fresh(element);
  const readings = runs.flat();
  const [low, high] = [Math.min, Math.max].map((pick) =>
    readings.reduce((best, [, value]) => pick(best, value), readings[0][1]));
  pen.strokeStyle = colour('counter');
  pen.lineWidth = 1.5;
  pen.lineCap = 'round';
  for (const run of runs) {
    pen.beginPath();
    for (const [time, value] of [run[0], ...run]) {
      const level = high > low ? (value - low) / (high - low) : 0.5;
      pen.lineTo(((time - from) * width) / (to - from), height - 2 - level * (height - 4));
    }
    pen.stroke();
  }
  const word = name.endsWith('_bytes') ? bytes : number;
  return (time) => {
    const values = runs.slice(0, MAX_TOOLTIP_VALUES).map((run) => word((run.findLast(([at]) => at < time) ?? run[0])[1]));
    return [values.join('; ') + (runs.length > values.length ? '; …' : ''), `The lane runs from ${word(low)} to ${word(high)}`];
  };
}

/** The colour of a kind of page. Free memory has the page's own. @param {number} kind */
export const kindColour = (kind) => (kind ? `rgb(${memory.kinds[kind][1].join()})` : colour('idle'));

/**
 * What memory was used for, with the least movable at the bottom.
 * @param {HTMLCanvasElement} element
 * @param {Span} span
 * @param {number} session
 * @returns {Describe}
 */
export function paintMemory(element, [from, to], session) {
  const frames = getSessionFrames(session);
  const { pen, width, height } = fresh(element);
  const colours = memory.kinds.map((_, kind) => kindColour(kind));
  /** @param {number} time */
  const x = (time) => Math.round(Math.min(Math.max((time - from) / (to - from), 0), 1) * width);
  frames.forEach(({ time, totals }, index) => {
    const until = frames[index + 1]?.time ?? sessions[session].duration;
    const whole = totals.reduce((sum, part) => sum + part, 0);
    let y = 0;
    totals.forEach((part, kind) => {
      pen.fillStyle = colours[kind];
      pen.fillRect(x(time), y, x(until) - x(time), height - y);
      y += (height * part) / whole;
    });
  });
  const times = frames.map((frame) => frame.time);
  return (time) => {
    const { totals } = frames[Math.max(countBefore(times, time) - 1, 0)];
    return memory.kinds.flatMap(([label], kind) => (totals[kind] ? `${bytes(totals[kind])} ${label}` : []));
  };
}
