// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Moves through the flame graph without a pointer: a keyboard cursor, and scrolling to the zoom or to a match.

import { children, pathTo, trail } from 'rprof/boxes';
import { canvas, part } from 'rprof/dom';
import { ROW, describeBox, rows, zoomToBox } from 'rprof/flame';
import { hasModifier } from 'rprof/focus';
import { derived, state } from 'rprof/state';
import { hideTooltip, showTooltip } from 'rprof/tooltip';
import { matches } from 'rprof/tree';
import { getZoomPath } from 'rprof/zoom';

/**
 * @typedef {import('rprof/boxes').Box} Box
 * @typedef {import('rprof/boxes').Placed} Placed
 */

const graph = canvas('boxes');
const scroller = part('flame-scroller');
const outline = part('flame-cursor');

/** The labels from the root to the cursor. Unlike a box, they stay valid when a filter changes. @type {number[]} */
let cursorPath = [];

/** @param {Placed[]} candidates @returns {Placed | undefined} */
const findWidest = (candidates) =>
  candidates.reduce((widest, placed) => (placed.width > widest.width ? placed : widest), candidates[0]);

/** @param {Box} box */
const isMatch = (box) => box.parent !== null && (matches()?.[box.label >> 1] ?? false);

/** The deepest box on `cursorPath` that is laid out, and its row. */
function locateCursor() {
  let [placed] = rows()[0];
  let depth = 0;
  for (const label of cursorPath) {
    const parent = placed.box;
    const child = rows()[depth + 1]?.find(({ box }) => box.parent === parent && box.label === label);
    if (!child) break;
    placed = child;
    depth++;
  }
  return { placed, depth };
}

/** Scrolls the row at `depth` into view, unless it is in view. @param {number} depth */
function revealRow(depth) {
  const offset = depth * ROW - scroller.scrollTop;
  if (offset < 0 || offset + ROW > scroller.clientHeight) scroller.scrollTop = depth * ROW - scroller.clientHeight / 3;
}

const revealZoom = derived(() => [state.inverted, getZoomPath()], () => {
  cursorPath = getZoomPath();
  revealRow(trail().length - 1);
});

const revealMatch = derived(() => [state.inverted, matches()], () => {
  // The boxes above the zoom are as wide as the graph, and would hide a match below it.
  const matching = rows().slice(trail().length - 1).flat().filter(({ box }) => isMatch(box));
  const widest = findWidest(matching)?.box ?? trail().findLast(isMatch);
  if (!widest) return;
  cursorPath = pathTo(widest);
  revealRow(cursorPath.length);
});

function drawCursor() {
  outline.hidden = !graph.matches(':focus-visible');
  if (outline.hidden) return;
  const { placed, depth } = locateCursor();
  Object.assign(outline.style, {
    top: `${depth * ROW}px`, left: `${placed.left}px`, width: `${placed.width}px`, height: `${ROW}px`,
  });
  outline.scrollIntoView({ block: 'nearest' });
  const lines = describeBox(placed.box);
  const { left, bottom } = outline.getBoundingClientRect();
  // Below the cursor, the tooltip would hide the boxes that ArrowDown leads to.
  showTooltip(lines, left + placed.width / 2, bottom - ROW / 2, true);
  part('flame-status').textContent = lines.join(', ');
}

/** Must follow `drawFlame`, which sets the height that can be scrolled. */
export function drawNavigation() {
  revealZoom();
  revealMatch();
  drawCursor();
}

/** Zooms to the widest box that matches the search, even if it is too narrow to draw or outside the zoom. */
export function zoomToMatch() {
  /** @type {Box | undefined} */
  let widest;
  const pending = [trail()[0]];
  for (let box = pending.pop(); box; box = pending.pop()) {
    if (box.weight <= (widest?.weight ?? 0)) continue;
    if (isMatch(box)) widest = box;
    else for (const child of children(box)) pending.push(child);
  }
  if (widest) zoomToBox(widest);
}

graph.addEventListener('keydown', (event) => {
  if (hasModifier(event)) return;
  const { placed, depth } = locateCursor();
  const row = rows()[depth];
  const column = row.indexOf(placed);
  /** @type {Record<string, Box | null | undefined>} */
  const targets = {
    ArrowUp: placed.box.parent,
    ArrowDown: findWidest(rows()[depth + 1]?.filter(({ box }) => box.parent === placed.box) ?? [])?.box,
    ArrowLeft: row[column - 1]?.box,
    ArrowRight: row[column + 1]?.box,
    Home: row[0].box,
    End: row.at(-1)?.box,
  };
  if (event.key === 'Enter' || event.key === ' ') zoomToBox(placed.box);
  else if (Object.hasOwn(targets, event.key)) cursorPath = pathTo(targets[event.key] ?? placed.box);
  else return;
  event.preventDefault();
  drawCursor();
});
graph.addEventListener('focus', drawCursor);
graph.addEventListener('blur', () => {
  outline.hidden = true;
  hideTooltip();
});
part('zoom-to-match').onclick = zoomToMatch;
