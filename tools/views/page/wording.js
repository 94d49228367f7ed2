// SPDX-License-Identifier: MIT OR Apache-2.0

// Writes numbers for people, as the text report does.

const format = new Intl.NumberFormat('en');

/** `1,234`. @param {number} value */
export const number = (value) => format.format(value);

/**
 * `1 sample`, `2 samples`.
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? '' : 's'}`;

/**
 * `12.3%`. Only nothing is `0.0%`, and only everything `100.0%`.
 * @param {number} part
 * @param {number} whole
 */
export function share(part, whole) {
  const percent = (100 * part) / Math.max(whole, 1);
  if (part > 0 && percent < 0.05) return '<0.1%';
  return `${(part < whole ? Math.min(percent, 99.9) : percent).toFixed(1)}%`;
}

/** `1.25`, from microseconds, with every digit that counts. @param {number} time */
export const seconds = (time) => String(Math.round(time) / 1e6);

/** `30.5 MiB`. @param {number} count */
export function bytes(count) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  const unit = Math.min(Math.floor(Math.log2(Math.max(Math.abs(count), 1)) / 10), units.length - 1);
  const value = count / 1024 ** unit;
  return `${value.toFixed(Number.isInteger(value) ? 0 : 1)} ${units[unit]}`;
}
