// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Keeps the view's state in the URL fragment, so that a reload, Back, Forward and a link restore it.

import { IDLE, calls, lanes, memory, names, owners, samples, sessions } from 'rprof/data';
import { part } from 'rprof/dom';
import { DEFAULT_EVENT, eventNames } from 'rprof/events';
import { COLUMN_IDS } from 'rprof/functions';
import { formatRange, parseRange } from 'rprof/range';
import { change, derived, state } from 'rprof/state';
import { threads } from 'rprof/threads';
import { objectOf } from 'rprof/tree';

/**
 * @typedef {import('rprof/state').State} State
 * @typedef {object} Parameter
 * @property {string} name
 * @property {() => string} format Returns an empty string if the state has the default value.
 * @property {(text: string) => Partial<State>} parse Returns the default value if `text` is empty or invalid.
 */

const TABS = [...part('tabs').children].map((tab) => tab.getAttribute('aria-controls') ?? '');
const INLINED_SUFFIX = '_';

function isMostlyIdle() {
  let idleCount = 0;
  let busyCount = 0;
  samples.counts.forEach((count, sample) => {
    if (samples.events[sample] !== DEFAULT_EVENT) return;
    if (samples.modes[sample] === IDLE) idleCount += count;
    else busyCount += count;
  });
  return busyCount > 0 && idleCount >= busyCount;
}

/** 32-bit FNV-1a over the UTF-16 code units of `text`. @param {string} text */
function hashText(text) {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return hash >>> 0;
}

/** An ID for each of `names`. It is shorter than the name, and unlike an index survives a new recording. */
const getNameIds = derived(() => [], () => {
  /** @type {Set<number>} */
  const hashes = new Set();
  return names.map((name, index) => {
    let hash = hashText(`${name}\n${objectOf(index)?.path ?? ''}`);
    while (hashes.has(hash)) hash++;
    hashes.add(hash);
    return hash.toString(36);
  });
});

/** @param {number[]} path */
const formatPath = (path) => path.map((label) => getNameIds()[label >> 1] + (label & 1 ? INLINED_SUFFIX : '')).join('.');

/** The labels in `text`, up to the first that this page does not have. @param {string} text */
function parsePath(text) {
  const path = [];
  for (const id of text ? text.split('.') : []) {
    const index = getNameIds().indexOf(id.replace(INLINED_SUFFIX, ''));
    if (index < 0) break;
    path.push(2 * index + Number(id.endsWith(INLINED_SUFFIX)));
  }
  return path;
}

/**
 * @template {keyof State} Key
 * @param {string} name
 * @param {Key} key
 * @param {(value: State[Key]) => string} format
 * @param {(text: string) => State[Key]} parse
 * @returns {Parameter}
 */
const defineParameter = (name, key, format, parse) =>
  ({ name, format: () => format(state[key]), parse: (text) => ({ [key]: parse(text) }) });

/**
 * A parameter with a fixed set of values.
 * @template {keyof State} Key
 * @param {string} name
 * @param {Key} key
 * @param {State[Key]} defaultValue
 * @param {[string, State[Key]][]} choices The text of each value.
 */
const defineChoice = (name, key, defaultValue, choices) => defineParameter(
  name,
  key,
  (value) => (value === defaultValue ? '' : (choices.find((choice) => choice[1] === value)?.[0] ?? '')),
  (text) => choices.find((choice) => choice[0] === text.trim())?.[1] ?? defaultValue,
);

/** @param {unknown[]} items @returns {[string, number][]} */
const numberFromOne = (items) => items.map((_, index) => [String(index + 1), index]);

const PARAMETERS = [
  defineChoice('event', 'event', DEFAULT_EVENT, eventNames.map((name, index) => [name, index])),
  defineChoice('recording', 'recording', null, calls.isOnlyData ? [] : numberFromOne(sessions)),
  defineParameter('time', 'range', formatRange, (text) => (calls.isOnlyData ? null : parseRange(text))),
  defineParameter('window', 'window', formatRange, parseRange),
  defineChoice('cpu', 'cpu', null, lanes.map(({ cpu }) => [String(cpu), cpu])),
  defineChoice('thread', 'thread', null, threads.map(({ key }, index) => [key, index])),
  defineChoice('idle', 'busy', isMostlyIdle(), [['hide', true], ['show', false]]),
  defineChoice('tab', 'tab', calls.isOnlyData ? 'functions' : 'flame', TABS.map((tab) => [tab, tab])),
  defineParameter('search', 'search', String, String),
  defineChoice('inverted', 'inverted', false, [['1', true]]),
  defineParameter('zoom', 'zoom', formatPath, parsePath),
  defineParameter('inverted-zoom', 'invertedZoom', formatPath, parsePath),
  defineChoice('sort', 'sort', COLUMN_IDS[0], COLUMN_IDS.map((id) => [id, id])),
  defineChoice('reversed', 'reversed', false, [['1', true]]),
  defineParameter('function', 'inspected', (index) => (index === null ? '' : formatPath([2 * index])), (text) =>
    parsePath(text).map((label) => label >> 1).find((index) => index < owners.length) ?? null),
  defineChoice('snapshot', 'frame', null, numberFromOne(memory.frames)),
];

function formatFragment() {
  const entries = PARAMETERS.map(({ name, format }) => [name, format()]);
  return new URLSearchParams(entries.filter(([, text]) => text)).toString();
}

let savedFragment = '';
/** A drag or a held key makes one history entry, when it ends. Browsers also limit the rate of entries. */
let isGestureActive = false;
/** Whether the current history entry was made by typing in the search field, which further typing replaces. */
let isSearchEntry = false;

/** Sets the state from the URL. */
export function loadAddress() {
  const query = new URLSearchParams(location.hash.slice(1));
  for (const { name, parse } of PARAMETERS) change(parse(query.get(name) ?? ''));
  savedFragment = formatFragment();
  isSearchEntry = false;
}

/** Adds a history entry for the state, unless the URL already has it. */
export function saveAddress() {
  if (isGestureActive) return;
  const fragment = formatFragment();
  if (fragment === savedFragment) return;
  const [search, savedSearch] = [fragment, savedFragment].map((text) => new URLSearchParams(text).get('search'));
  const isSearchChange = search !== savedSearch;
  const url = new URL(location.href);
  url.hash = fragment;
  if (isSearchChange && isSearchEntry) history.replaceState(null, '', url);
  else history.pushState(null, '', url);
  savedFragment = fragment;
  isSearchEntry = isSearchChange;
}

addEventListener('popstate', loadAddress);
for (const id of ['surface', 'moment']) {
  part(id).addEventListener('pointerdown', (event) => (isGestureActive = event.button === 0));
}
addEventListener('keydown', (event) => (isGestureActive ||= event.repeat));
for (const type of ['pointerup', 'pointercancel', 'keyup', 'blur']) {
  addEventListener(type, () => {
    isGestureActive = false;
    saveAddress();
  });
}
part('search').addEventListener('blur', () => (isSearchEntry = false));
