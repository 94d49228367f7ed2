// SPDX-License-Identifier: MIT OR Apache-2.0

// The timeline: its lanes and their labels, its axis, and the range that is dragged across it.

import { getActivity, getVisibleRange as span, rankThreads } from 'rprof/activity';
import { MODES, calls, counters, samples, sessions } from 'rprof/data';
import { canvas, colour, faint, fresh, key, make, part } from 'rprof/dom';
import { getEvent, getLanes, isSessionSelected } from 'rprof/events';
import { enableArrowKeys, setTabStop } from 'rprof/focus';
import { cover, paintCounter, paintMemory, paintSamples } from 'rprof/lanes';
import { snapRange } from 'rprof/range';
import { selectSnapshots } from 'rprof/snapshots';
import { change, derived, state } from 'rprof/state';
import { threadOfSample, threads } from 'rprof/threads';
import { attachTooltip } from 'rprof/tooltip';
import { counted, seconds } from 'rprof/wording';

/**
 * @typedef {object} Lane
 * @property {HTMLElement} row
 * @property {HTMLElement} label
 * @property {HTMLElement} figure
 * @property {HTMLCanvasElement} picture
 * @property {string} title
 * @property {import('rprof/lanes').Describe} [describe]
 */

const MORE_THREADS = 20;
/** A pointer that moves fewer pixels has clicked. */
const SLACK = 3;
const surface = part('surface');

/**
 * @param {string} name
 * @param {string} title
 * @param {() => void} [onclick]
 * @returns {Lane}
 */
function lane(name, title, onclick) {
  const [figure, picture] = [faint(''), make('canvas')];
  const label = make(onclick ? 'button' : 'span', { title, onclick }, make('span', { className: 'name' }, name), figure);
  label.dataset.focusKey = `lane-${title}`;
  return { row: make('div', { className: 'lane' }, label, picture), label, figure, picture, title };
}

const getMemorySession = () => selectSnapshots()?.shown.session;

/** The lanes above those of the threads. */
const createBoardLanes = derived(() => [getLanes(), getMemorySession()], () => {
  const cpuNumbers = [...new Set(getLanes().map((lane) => lane.cpu))].sort((left, right) => left - right);
  const cpus = cpuNumbers.map((cpu) =>
    ({ ...lane(`CPU ${cpu}`, `CPU ${cpu}`, () => change({ cpu: state.cpu === cpu ? null : cpu })), key: cpu }));
  const counterLanes = [...counters].flatMap(([name, allRuns]) => {
    const runs = allRuns.filter(({ session }) => isSessionSelected(session)).map(({ readings }) => readings);
    return runs.length ? [{ ...lane(name, name), runs }] : [];
  });
  const session = getMemorySession();
  const memoryName = sessions.length > 1 ? `Memory, recording ${(session ?? 0) + 1}` : 'Memory';
  const memory = session === undefined ? [] : [{ ...lane(memoryName, memoryName, () => change({ tab: 'memory' })), session }];
  memory[0]?.row.classList.add('tall');
  for (const group of [counterLanes, memory]) group[0]?.row.classList.add('first');
  return { cpus, counters: counterLanes, memory };
});

/** The most active threads, and the selected one even if it is not among them. */
const listThreads = () => rankThreads().filter((thread, rank) => rank < state.threadLanes || thread === state.thread);

const createThreadLanes = derived(() => [listThreads().join()], () => listThreads().map((thread, row) => {
  const { name, tid, title } = threads[thread];
  const threadLane = lane(name, title, () => change({ thread: state.thread === thread ? null : thread }));
  if (tid) threadLane.figure.before(make('span', { className: 'tid' }, ` ${tid}`));
  threadLane.row.classList.toggle('first', row === 0);
  return { ...threadLane, key: thread };
}));

/** @type {() => Lane[]} */
const rows = derived(() => [createBoardLanes(), createThreadLanes()], () => {
  const all = [...Object.values(createBoardLanes()).flat(), ...createThreadLanes()];
  part('lanes').replaceChildren(...all.map((lane) => lane.row));
  setTabStop([...part('lanes').querySelectorAll('button')]);
  return all;
});

/** The least of 1, 2, 5, 10, 20… that is at least `least`. @param {number} least */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

function paintAxis() {
  const [{ pen, width, height }, [from, to]] = [fresh(canvas('axis')), span()];
  const [scale, step] = [width / (to - from), roundStep(((to - from) * 90) / Math.max(width, 1))];
  pen.fillStyle = colour('faint');
  for (let time = Math.ceil(from / step) * step; time < to; time += step) {
    const [x, text] = [Math.round((time - from) * scale), `${seconds(time)} s`];
    pen.fillRect(x, 2, 1, height);
    if (x + 4 + pen.measureText(text).width < width) pen.fillText(text, x + 4, height / 2);
  }
}

/**
 * @param {(Lane & {key: number})[]} lanes
 * @param {(sample: number) => number} getKey The CPU or the thread of a distinct sample.
 */
function paintSampleLanes(lanes, getKey) {
  const rowOfKey = new Map(lanes.map(({ key }, row) => [key, row]));
  const rowOfSample = Int32Array.from(samples.cpus, (_, sample) => rowOfKey.get(getKey(sample)) ?? -1);
  const { cells, peak } = cover(span(), Math.max(surface.clientWidth, 1), lanes.length, rowOfSample);
  lanes.forEach((lane, row) => (lane.describe = paintSamples(lane.picture, span(), cells[row], peak)));
}

const paintBoardLanes = derived(() => [createBoardLanes(), state.window, state.dark, state.size], () => {
  const { cpus, counters, memory } = createBoardLanes();
  paintAxis();
  paintSampleLanes(cpus, (sample) => samples.cpus[sample]);
  for (const lane of counters) lane.describe = paintCounter(lane.picture, span(), lane.title, lane.runs);
  for (const lane of memory) lane.describe = paintMemory(lane.picture, span(), lane.session);
});

const paintThreadLanes = derived(() => [createThreadLanes(), getLanes(), state.cpu, state.window, state.dark, state.size], () =>
  paintSampleLanes(createThreadLanes(), (sample) =>
    (state.cpu === null || samples.cpus[sample] === state.cpu ? threadOfSample[sample] : -1)));

/**
 * @param {Lane} lane
 * @param {number} fraction Its activity.
 * @param {boolean} isSelected
 */
function labelLane({ row, label, figure }, fraction, isSelected) {
  const percent = Math.min(100 * fraction, 100);
  figure.textContent = percent > 0 && percent < 1 ? '<1%' : `${Math.round(percent)}%`;
  row.style.setProperty('--share', `${percent}%`);
  label.setAttribute('aria-pressed', String(isSelected));
}

export function drawTimeline() {
  rows();
  const unlistedCount = rankThreads().length - createThreadLanes().length;
  part('more-threads').hidden = unlistedCount === 0;
  part('more-threads').textContent = `${counted(unlistedCount, 'more thread')}…`;
  part('activity-heading').textContent = getEvent().isClock && !calls.isOnlyData ? 'Busy' : 'Share';
  for (const lane of createBoardLanes().cpus) labelLane(lane, getActivity().cpus.get(lane.key) ?? 0, lane.key === state.cpu);
  for (const lane of createThreadLanes()) labelLane(lane, getActivity().threads[lane.key], lane.key === state.thread);
  if (calls.isOnlyData) return;
  paintBoardLanes();
  paintThreadLanes();
  const [[from, to], marker] = [span(), part('range')];
  marker.hidden = !state.range;
  const [left, right] = (state.range ?? span()).map((time) => Math.min(Math.max((time - from) / (to - from), 0), 1));
  Object.assign(marker.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
}

/** The time under the pointer, rounded as far as a pixel allows. @param {PointerEvent} event */
function timeAt(event) {
  const [{ left, width }, [from, to]] = [surface.getBoundingClientRect(), span()];
  const step = 10 ** Math.floor(Math.log10(Math.max((to - from) / width, 1)));
  const time = from + ((event.clientX - left) * (to - from)) / width;
  return Math.min(Math.max(Math.round(time / step) * step, from), to);
}

surface.addEventListener('pointerdown', (down) => {
  if (down.button !== 0) return;
  const anchor = timeAt(down);
  /** @param {PointerEvent} event */
  const follow = (event) => {
    const [from, to] = [anchor, timeAt(event)].sort((one, other) => one - other);
    if (Math.abs(event.clientX - down.clientX) >= SLACK && from < to) change({ range: snapRange([from, to]), frame: null });
    // A tap only shows the tooltip.
    else if (down.pointerType !== 'touch') change({ range: null, frame: null });
  };
  surface.setPointerCapture(down.pointerId);
  surface.onpointermove = surface.onpointerup = follow;
  surface.onlostpointercapture = () => (surface.onpointermove = surface.onpointerup = null);
});

attachTooltip(surface, (_x, _y, event) => {
  const lane = rows().find(({ row }) => event.clientY < row.getBoundingClientRect().bottom + 2);
  const time = timeAt(event);
  return lane?.describe ? [`${lane.title}, at ${seconds(time)} s`, ...lane.describe(time)] : [];
});
part('more-threads').onclick = () => change({ threadLanes: state.threadLanes + MORE_THREADS });
enableArrowKeys(part('lanes'), 'button');
part('timeline').classList.toggle('untimed', calls.isOnlyData);
part('modes').append(...MODES.map((mode) => key(`var(--${mode})`, mode)));
