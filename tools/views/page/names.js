// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Shortens qualified function names so that the function's own name stays visible.

import { make } from 'rprof/dom';

/**
 * @typedef {object} NameParts Their concatenation is the name.
 * @property {string} scope Namespaces and the class.
 * @property {string} base The separator and the function's own name.
 * @property {string} suffix Template arguments and parameters.
 */

/** Scope separators and brackets. Operators come first, since their brackets do not nest. */
const TOKENS = /\boperator ?(?:\(\)|\[\]|<=>|<<=?|>>=?|->|[<>]=?)|->|::|[<([{}\])>]/g;
/** Scope components that do not identify a function: closures, lambdas and Rust's type arguments. */
const ANONYMOUS_COMPONENT = /^::(?:[{<]|\$_\d|'lambda)/;

/** Truncation saves no width in a part of a name that has at most this many characters. */
const MAX_SHORT_LENGTH = 4;

/** The tokens of `name` that are outside all brackets, and the outermost brackets. @param {string} name */
function* scanTopLevel(name) {
  let depth = 0;
  for (const { 0: token, index } of name.matchAll(TOKENS)) {
    if ('>)]}'.includes(token)) depth = Math.max(depth - 1, 0);
    if (depth === 0) yield { token, index };
    if ('<([{'.includes(token)) depth++;
  }
}

/** @param {string} name @returns {NameParts} */
function splitName(name) {
  let baseStart = 0;
  let suffixStart = name.length;
  let isInClosure = false;
  for (const { token, index } of scanTopLevel(name)) {
    if (token === '::') {
      const component = name.slice(index, index + 16);
      const isAnonymous = ANONYMOUS_COMPONENT.test(component);
      if (!isAnonymous && !(isInClosure && component.startsWith('::operator()'))) baseStart = index;
      isInClosure = isAnonymous;
      suffixStart = name.length;
    } else if ((token === '<' || token === '(') && index > baseStart) {
      suffixStart = Math.min(suffixStart, index);
    }
  }
  if (baseStart === 0 && name.includes('+0x')) {
    baseStart = name.lastIndexOf('+0x');
    suffixStart = name.length;
  } else if (baseStart === 0 && /\/|\)\./.test(name)) {
    // Go: `example.com/module.(*Type).method`.
    baseStart = Math.max(name.lastIndexOf('.'), 0);
    suffixStart = name.length;
  }
  return { scope: name.slice(0, baseStart), base: name.slice(baseStart, suffixStart), suffix: name.slice(suffixStart) };
}

/** Replaces the template arguments in `text` with an ellipsis. @param {string} text */
function collapseTemplates(text) {
  let collapsed = '';
  let copiedLength = 0;
  let openIndex = 0;
  for (const { token, index } of scanTopLevel(text)) {
    if (token === '<') openIndex = index;
    // A leading bracket holds Rust's `<Type as Trait>`, which is the scope itself.
    if (token === '>' && openIndex > 0 && index - openIndex > 2) {
      collapsed += `${text.slice(copiedLength, openIndex)}<…`;
      copiedLength = index;
    }
  }
  return collapsed + text.slice(copiedLength);
}

/**
 * The longest form of `name` that is at most `maxWidth` pixels wide in the font of `context`.
 * @param {CanvasRenderingContext2D} context
 * @param {string} name
 * @param {number} maxWidth
 */
export function fitName(context, name, maxWidth) {
  /**
   * The longest `truncate(length)` that fits, for a length from `minLength` to `maxLength`.
   * @param {number} minLength
   * @param {number} maxLength
   * @param {(length: number) => string} truncate
   */
  const findLongest = (minLength, maxLength, truncate) => {
    for (let length = maxLength; length >= minLength; ) {
      const { width } = context.measureText(truncate(length));
      if (width <= maxWidth) return truncate(length);
      length = Math.min(length - 1, Math.max(Math.floor((length * maxWidth) / width), minLength));
    }
    return null;
  };
  if (context.measureText(name).width <= maxWidth) return name;
  const { scope, base } = splitName(name);
  const qualified = collapseTemplates(scope) + base;
  const ownName = base.replace(/^(?:::|\.)/, '');
  /** @param {number} length */
  const keepEnd = (length) => {
    if (length === qualified.length) return qualified;
    const end = qualified.slice(-length).replace(/^[<…>:.]+/, '');
    return end.length > ownName.length ? `…${end}` : ownName;
  };
  return findLongest(ownName.length, qualified.length, keepEnd)
    ?? findLongest(2, ownName.length, (length) => `${ownName.slice(0, length)}…`)
    ?? '';
}

/** An element with the text `name`, in which the style sheet truncates the base last. @param {string} name */
export function createNameElement(name) {
  const { scope, base, suffix } = splitName(name);
  if (base === name) return name;
  const scopeParts = splitName(scope);
  const parts = [
    ['namespace', scopeParts.scope],
    ['class', scopeParts.base],
    ['arguments', scopeParts.suffix],
    ['base', base],
    ['arguments', suffix],
  ];
  const elements = parts.filter(([, text]) => text).map(([kind, text]) =>
    make('span', { className: text.length <= MAX_SHORT_LENGTH ? `${kind} short` : kind }, text));
  return make('span', { className: 'qualified' }, ...elements);
}
