// SPDX-License-Identifier: MIT OR Apache-2.0

// Paints the flame graph, and answers the pointer on it. The canvas holds only the rows in view.

import { layOut, pathTo, trail } from 'rprof/boxes';
import { calls, names } from 'rprof/data';
import { canvas, colour, fresh, key, part } from 'rprof/dom';
import { formatAmount, getEvent } from 'rprof/events';
import { fitName } from 'rprof/names';
import { change, derived, state } from 'rprof/state';
import { attachTooltip } from 'rprof/tooltip';
import { matches, objectOf, weights } from 'rprof/tree';
import { share } from 'rprof/wording';
import { NO_ZOOM, createZoomChanges, describeRoot, isZoomed } from 'rprof/zoom';

export const ROW = 19;
const KINDS = ['program', 'library', 'kernel'];
const [scroller, picture] = [part('flame-scroller'), canvas('boxes')];

export const rows = derived(() => [trail(), picture.clientWidth], () => layOut(picture.clientWidth));

/** @param {import('rprof/boxes').Box} box */
const getBoxName = (box) => (box.parent ? names[box.label >> 1] : describeRoot());

/** @param {import('rprof/boxes').Box} box */
export const zoomToBox = (box) => change(createZoomChanges(pathTo(box)));

/** The lines of the tooltip for `box`. @param {import('rprof/boxes').Box} box */
export function describeBox(box) {
  const object = objectOf(box.label >> 1);
  const figures = `${formatAmount(box.weight)}, ${share(box.weight, weights().under[0])}`;
  return [getBoxName(box), figures, ...(object ? [(box.label & 1 ? 'inlined, in ' : '') + object.path] : [])];
}

function paint() {
  const { pen, height } = fresh(picture);
  const fills = new Map([...KINDS, 'heading', 'found'].map((kind) => [kind, colour(`box-${kind}`)]));
  const [ink, found, top] = [colour('ink'), matches(), scroller.scrollTop];
  for (let depth = Math.max(0, Math.floor(top / ROW)); depth * ROW < top + height; depth++) {
    const y = depth * ROW - top;
    for (const { box, left, width } of rows()[depth] ?? []) {
      const name = box.label >> 1;
      const isFound = depth > 0 && found?.[name];
      // Neighbours of one kind differ a little, and what is above the zoom or not sought is pale.
      const isPale = depth < trail().length - 1 || (found && !isFound);
      pen.globalAlpha = isPale ? 0.45 : 1 - ((name * 7) % 5) * 0.06;
      pen.fillStyle = fills.get(isFound ? 'found' : (objectOf(name)?.kind ?? 'heading')) ?? '';
      pen.fillRect(left, y, width > 2 ? width - 1 : width, ROW - 1);
      if (width < 24) continue;
      pen.globalAlpha = 1;
      pen.fillStyle = ink;
      pen.font = `${box.label & 1 ? 'italic ' : ''}12px system-ui, sans-serif`;
      pen.fillText(fitName(pen, getBoxName(box), width - 8), left + 4, y + ROW / 2);
    }
  }
}

export function drawFlame() {
  const zoomed = trail()[trail().length - 1];
  part('unzoom').hidden = !isZoomed();
  part('zoom-to-match').hidden = !matches()?.includes(true);
  part('inspect').hidden = !objectOf(zoomed.label >> 1);
  part('inspect').onclick = () => change({ tab: 'functions', inspected: zoomed.label >> 1 });
  part('flame-hint').textContent =
    zoomed.weight === 0 ? 'There are no samples here.'
    : calls.isOnlyData ? 'Call counts have no stacks, so width is self time. The Functions tab has the callers.'
    : state.inverted ? 'What was running is at the top, and its callers below. Click a box to zoom.'
    : `Width is ${getEvent().isClock ? 'samples' : getEvent().name}, and a function is above those that it calls. Click a box to zoom.`;
  picture.style.height = `${scroller.clientHeight}px`;
  part('flame-height').style.height = `${Math.max(rows().length * ROW, scroller.clientHeight)}px`;
  paint();
}

/**
 * @param {number} x
 * @param {number} y
 */
function boxAt(x, y) {
  const row = rows()[Math.floor((y + scroller.scrollTop) / ROW)];
  return row?.find(({ left, width }) => left <= x && x < left + width)?.box;
}

attachTooltip(picture, (x, y) => {
  const box = boxAt(x, y);
  return box ? describeBox(box) : [];
});
picture.addEventListener('click', (event) => {
  const box = boxAt(event.offsetX, event.offsetY);
  if (box) zoomToBox(box);
});
scroller.onscroll = paint;
part('unzoom').onclick = () => change(NO_ZOOM);
part('kinds').append(...KINDS.map((kind) => key(`var(--box-${kind})`, kind)));
