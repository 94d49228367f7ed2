// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Manages the keyboard focus: arrow keys within a list, and its restoration after a redraw.

const PAGE_ITEM_COUNT = 10;
const DEFAULT_FALLBACK = '[role=tab][aria-selected=true]';

/** @param {ParentNode} container @param {string} selector */
const findElements = (container, selector) =>
  [.../** @type {NodeListOf<HTMLElement>} */ (container.querySelectorAll(selector))];

/**
 * Makes one of `items` the list's only Tab stop: the focused one, or else `preferred`, or else the first.
 * @param {HTMLElement[]} items
 * @param {HTMLElement} [preferred]
 */
export function setTabStop(items, preferred) {
  const tabStop = items.find((item) => item === document.activeElement) ?? preferred ?? items[0];
  for (const item of items) item.tabIndex = item === tabStop ? 0 : -1;
}

/**
 * Lets arrow keys, Home, End, PageUp and PageDown move the focus among the matches of `selector` in `container`.
 * @param {HTMLElement} container
 * @param {string} selector
 * @param {[string, string]} arrowKeys The keys for the previous and the next item.
 */
export function enableArrowKeys(container, selector, [previousKey, nextKey] = ['ArrowUp', 'ArrowDown']) {
  /** @type {Record<string, number | undefined>} */
  const steps = {
    [previousKey]: -1, [nextKey]: 1, PageUp: -PAGE_ITEM_COUNT, PageDown: PAGE_ITEM_COUNT, Home: -Infinity, End: Infinity,
  };
  container.addEventListener('focusin', () => {
    if (document.activeElement?.matches(selector)) setTabStop(findElements(container, selector));
  });
  container.addEventListener('keydown', (event) => {
    const step = steps[event.key];
    if (step === undefined || hasModifier(event)) return;
    const items = findElements(container, selector);
    const index = items.findIndex((item) => item === event.target);
    if (index < 0) return;
    event.preventDefault();
    items[Math.min(Math.max(index + step, 0), items.length - 1)].focus();
  });
}

/** Whether `event` is a shortcut of the browser's, such as Alt+Left for Back. @param {KeyboardEvent} event */
export const hasModifier = (event) => event.altKey || event.ctrlKey || event.metaKey;

/**
 * Calls `draw`. If that removes or hides the focused element, the focus moves to the element with the same
 * `data-focus-key`, or else to the selector in the nearest `data-focus-fallback`.
 * @param {() => void} draw
 */
export function drawKeepingFocus(draw) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const { focusKey } = focused.dataset;
  const fallback = focused.closest('[data-focus-fallback]')?.getAttribute('data-focus-fallback');
  const isKeyboardFocus = focused.matches(':focus-visible');
  draw();
  if (focused === document.activeElement && focused.checkVisibility()) return;

  const selectors = focusKey ? [`[data-focus-key="${CSS.escape(focusKey)}"]`] : [];
  // After a tap, a fallback to a text field would open the on-screen keyboard.
  if (isKeyboardFocus) selectors.push(fallback ?? DEFAULT_FALLBACK, DEFAULT_FALLBACK);
  const candidates = selectors.flatMap((selector) => findElements(document, selector));
  candidates.find((element) => element.checkVisibility())?.focus({ preventScroll: !isKeyboardFocus });
}
