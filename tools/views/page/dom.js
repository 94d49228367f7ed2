// SPDX-License-Identifier: MIT OR Apache-2.0

// Makes elements, tables and canvases. A string only ever becomes a text node.

/** @typedef {Node | string} Content */

/** An element of `body.html`. @param {string} id */
export const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const input = (id) => /** @type {HTMLInputElement} */ (part(id));
/** @param {string} id */
export const canvas = (id) => /** @type {HTMLCanvasElement} */ (part(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Content[]} contents
 */
export function make(tag, properties = {}, ...contents) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...contents);
  return element;
}

/** @param {string} text */
export const faint = (text) => make('span', { className: 'faint' }, text);

/**
 * An entry of a legend.
 * @param {string} colour
 * @param {string} text
 */
export function key(colour, text) {
  const swatch = make('span', { className: 'swatch' });
  swatch.style.background = colour;
  return make('span', {}, swatch, text);
}

/**
 * @param {Content[][]} rows The headings, then the rows.
 * @param {(column: number) => boolean} isNumber
 */
export function table(rows, isNumber) {
  const element = make('table');
  const [head, body] = [element.createTHead(), element.createTBody()];
  rows.forEach((row, index) => {
    const cells = row.map((cell, column) =>
      make(index ? 'td' : 'th', { className: isNumber(column) ? 'number' : '' }, cell));
    (index ? body : head).append(make('tr', {}, ...cells));
  });
  return element;
}

/** One of the style sheet's colours. @param {string} name */
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/**
 * Clears a canvas, and gives it as many pixels as it has on the screen. Its units are CSS pixels.
 * @param {HTMLCanvasElement} element
 */
export function fresh(element) {
  const { width, height } = element.getBoundingClientRect();
  element.width = Math.round(width * devicePixelRatio);
  element.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (element.getContext('2d'));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = '12px system-ui, sans-serif';
  pen.textBaseline = 'middle';
  return { pen, width, height };
}
