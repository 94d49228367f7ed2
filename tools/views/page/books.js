// SPDX-License-Identifier: MIT OR Apache-2.0

// What is said of the whole recording: the page's header, and the tab with the books.

import { books, events } from 'rprof/data';
import { make, part, table } from 'rprof/dom';
import { DEFAULT_EVENT } from 'rprof/events';
import { change, derived, state } from 'rprof/state';
import { counted } from 'rprof/wording';

/** @param {[string, string]} line */
const labelled = ([label, text]) => [make('b', {}, label), ` ${text}`];

/** The header lines that describe only the default event. */
const DEFAULT_EVENT_LABELS = ['Samples', 'Ticks', 'Time', 'Stacks'];

/** @type {[string, string][]} */
const allLines = books.filter ? [['Filter', books.filter], ...books.lines] : books.lines;

export const drawHeader = derived(() => [state.event], () => {
  document.title = `rprof: ${books.title}`;
  part('title').textContent = books.title;
  const hiddenLabels = ['Sampled', ...(state.event === DEFAULT_EVENT ? [] : DEFAULT_EVENT_LABELS)];
  const lines = allLines.filter(([label]) => !hiddenLabels.includes(label));
  part('summary').replaceChildren(...lines.map((line) => make('span', {}, ...labelled(line))));
  Object.assign(part('notes'), {
    hidden: books.notes.length === 0,
    textContent: counted(books.notes.length, 'note'),
    title: books.notes.join('\n'),
    onclick: () => change({ tab: 'books' }),
  });
});

export const drawBooks = derived(() => [], () => {
  part('books').append(
    make('h2', {}, 'The whole recording', events.length > 1 ? `, for ${events[DEFAULT_EVENT].name}` : ''),
    ...allLines.map((line) => make('p', {}, ...labelled(line))),
    make('p', { className: 'faint' },
      'Every tick that was due has one outcome. It was recorded; filtered, as not asked for; missed, while ',
      'interrupts were off; throttled, to spare the board; or lost, for want of room or on the link.'),
    ...books.notes.map((note) => make('p', { className: 'note' }, note)),
    ...books.tables.flatMap(({ title, numbers, rows }) => [make('h2', {}, title), table(rows, (column) => column < numbers)]),
  );
});
