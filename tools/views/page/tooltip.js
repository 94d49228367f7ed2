// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Shows the page's one tooltip: under a mouse, after a tap, or at the keyboard's cursor.

import { make, part } from 'rprof/dom';

const tooltip = part('tip');

export function hideTooltip() {
  tooltip.hidden = true;
}

/**
 * Shows `lines` next to the viewport position (`x`, `y`), or hides the tooltip if there are none.
 * @param {string[]} lines
 * @param {number} x
 * @param {number} y
 * @param {boolean} prefersAbove
 */
export function showTooltip(lines, x, y, prefersAbove = false) {
  tooltip.replaceChildren(...lines.map((line) => make('div', {}, line)));
  tooltip.hidden = lines.length === 0;
  // At the left edge it wraps to its natural width, which the position depends on.
  tooltip.style.left = '0';
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const isAbove = prefersAbove ? y - 10 - height >= 0 : y + 18 + height >= innerHeight;
  const top = isAbove ? y - 10 - height : y + 18;
  tooltip.style.left = `${Math.max(0, Math.min(x + 12, innerWidth - width - 20))}px`;
  tooltip.style.top = `${Math.max(0, top)}px`;
}

/**
 * @param {HTMLElement} element
 * @param {(x: number, y: number, event: PointerEvent) => string[]} getLines Takes a position in `element`.
 */
export function attachTooltip(element, getLines) {
  /** @param {PointerEvent} event */
  const showAtPointer = (event) => {
    const { left, top } = element.getBoundingClientRect();
    const { clientX, clientY, buttons } = event;
    showTooltip(buttons ? [] : getLines(clientX - left, clientY - top, event), clientX, clientY);
  };
  element.addEventListener('pointermove', showAtPointer);
  // A touch cannot hover, and leaves the element as soon as it ends.
  element.addEventListener('pointerup', (event) => event.pointerType === 'touch' && showAtPointer(event));
  element.addEventListener('pointerleave', (event) => event.pointerType !== 'touch' && hideTooltip());
}

addEventListener('pointerdown', hideTooltip, { capture: true });
addEventListener('popstate', hideTooltip);
