// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Builds a table of functions whose rows can be selected with a pointer or the keyboard.

import { names, objects, owners } from 'rprof/data';
import { make, table } from 'rprof/dom';
import { enableArrowKeys, setTabStop } from 'rprof/focus';
import { createNameElement } from 'rprof/names';
import { change, state } from 'rprof/state';
import { number } from 'rprof/wording';

/** @typedef {import('rprof/dom').Content} Content */

const ROW_INCREMENT = 1000;

/**
 * @param {string} id Identifies the table across redraws.
 * @param {Content[]} headings Those of the figures, then those of the function and its file.
 * @param {number[]} functions
 * @param {(index: number) => Content[]} getFigures
 * @returns {[HTMLTableElement, HTMLButtonElement]} The table, and the button that lists more rows.
 */
export function createListing(id, headings, functions, getFigures) {
  const listed = functions.slice(0, state.rows);
  const cells = listed.map((index) => [...getFigures(index), createNameElement(names[index]), objects[owners[index]].name]);
  const element = table([headings, ...cells], (column) => column < headings.length - 2);
  element.role = 'grid';
  const rows = [...element.tBodies[0].rows];
  rows.forEach((row, rowIndex) => {
    const inspected = listed[rowIndex];
    row.title = `${names[inspected]}\n${objects[owners[inspected]].path}`;
    row.dataset.function = String(inspected);
    row.dataset.focusKey = `${id}-${inspected}`;
    row.onclick = () => change({ inspected });
    row.addEventListener('keydown', (event) => {
      if (event.key !== 'Enter' && event.key !== ' ') return;
      event.preventDefault();
      row.click();
    });
  });
  setTabStop(rows);
  enableArrowKeys(element, 'tbody tr');

  const unlistedCount = functions.length - listed.length;
  const moreButton = make('button', { className: 'link', hidden: unlistedCount === 0 }, `${number(unlistedCount)} more…`);
  moreButton.onclick = () => change({ rows: state.rows + ROW_INCREMENT });
  moreButton.dataset.focusKey = `${id}-more`;
  return [element, moreButton];
}
