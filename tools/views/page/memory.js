// SPDX-License-Identifier: MIT OR Apache-2.0

// The map of physical memory at any snapshot in the chosen time, and what has changed by then.

import { memory, sessions } from 'rprof/data';
import { canvas, colour, fresh, input, key, make, part, table } from 'rprof/dom';
import { kindColour } from 'rprof/lanes';
import { listCaches, selectSnapshots } from 'rprof/snapshots';
import { change } from 'rprof/state';
import { attachTooltip } from 'rprof/tooltip';
import { bytes, number, seconds, share } from 'rprof/wording';

/** @typedef {import('rprof/data').Frame} Frame */

const ROW = 10;
/** Addresses stand to the left of the map, and zones' names to its right. */
const [LEFT, RIGHT] = [96, 64];
const { frames, kinds } = memory;
const [picture, slider] = [canvas('map'), input('moment')];

/** What a letter of `src/memory/film.rs` stands for. @param {string} letter */
const cell = (letter) => ({ kind: letter.toUpperCase().charCodeAt(0) - 65, isSparse: letter >= 'a' });

/** @param {Frame} frame */
function paint({ rows }) {
  picture.style.height = `${rows.length * ROW + 4}px`;
  const { pen, width } = fresh(picture);
  const [colours, faint] = [kinds.map((_, kind) => kindColour(kind)), colour('faint')];
  pen.font = '10px system-ui, sans-serif';
  rows.forEach(([address, zones, cells], row) => {
    const [y, step] = [row * ROW, (width - LEFT - RIGHT) / cells.length];
    pen.globalAlpha = 1;
    pen.fillStyle = faint;
    if (row % 4 === 0) pen.fillText(address, 0, y + ROW / 2, LEFT - 6);
    pen.fillText(zones, width - RIGHT + 6, y + ROW / 2, RIGHT - 6);
    for (const { 0: run, index } of cells.matchAll(/(\w)\1*/g)) {
      const { kind, isSparse } = cell(run[0]);
      const [left, right] = [index, index + run.length].map((column) => Math.round(LEFT + column * step));
      pen.globalAlpha = isSparse ? 0.45 : 1;
      pen.fillStyle = colours[kind];
      pen.fillRect(left, y, right - left, ROW - 1);
    }
  });
}

/**
 * @param {Frame} frame
 * @param {Frame} before
 */
function tables(frame, before) {
  /** @param {number} growth */
  const signed = (growth) => (growth ? (growth > 0 ? '+' : '') + bytes(growth) : '0');
  const since = `Since ${seconds(Math.round(before.time / 1e4) * 1e4)} s`;
  const whole = frame.totals.reduce((sum, part) => sum + part, 0);
  const uses = kinds.flatMap(([label], kind) => {
    const [now, then] = [frame.totals[kind], before.totals[kind]];
    return now || then ? [[key(kindColour(kind), label), bytes(now), share(now, whole), signed(now - then)]] : [];
  });
  const caches = listCaches(frame, before).map(({ name, size, growth }) => [name, bytes(size), share(size, whole), signed(growth)]);
  return [
    table([['Use', 'Size', 'Share', since], ...uses], Boolean),
    table([['Slab cache', 'Size', 'Share', since], ...caches], Boolean),
  ];
}

export function drawMemory() {
  const selection = selectSnapshots();
  part('film').hidden = part('memory-tables').hidden = !selection;
  part('no-snapshots').hidden = Boolean(selection);
  if (!selection) {
    part('no-snapshots').textContent =
      frames.length ? 'There are no snapshots of memory in the selected recording and time.'
      : memory.count ? 'No snapshot of memory in this recording is whole, and from the time of its samples.'
      : 'This recording has no snapshots of memory. Record with --maps SECONDS to see the map over time.';
    return;
  }
  const frame = selection.shown;
  const max = selection.frames.length - 1;
  Object.assign(slider, { max, value: selection.frames.indexOf(frame), disabled: max === 0 });
  const time = seconds(Math.round(frame.time / 1e4) * 1e4);
  const recording = sessions.length > 1 ? ` of recording ${frame.session + 1}` : '';
  part('moment-name').textContent = `Snapshot ${frames.indexOf(frame) + 1} of ${frames.length}, at ${time} s${recording}`;
  const left = memory.count - frames.length;
  const lines = [...frame.caption, ...(left ? [`The page leaves out ${number(left)} of the recording's snapshots.`] : [])];
  part('caption').replaceChildren(...lines.map((line) => make('p', {}, line)));
  part('memory-tables').replaceChildren(...tables(frame, selection.baseline));
  paint(frame);
}

attachTooltip(picture, (x, y) => {
  const [address, , cells] = selectSnapshots()?.shown.rows[Math.floor(y / ROW)] ?? ['', '', ''];
  const letter = cells[Math.floor(((x - LEFT) * cells.length) / (picture.clientWidth - LEFT - RIGHT))];
  if (!letter?.trim()) return [];
  const { kind, isSparse } = cell(letter);
  return [(isSparse ? 'mostly free, some ' : '') + kinds[kind][0], `in the row from ${address}`];
});
slider.oninput = () => change({ frame: frames.findIndex((frame) => frame === selectSnapshots()?.frames[slider.valueAsNumber]) });
