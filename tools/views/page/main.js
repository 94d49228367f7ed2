// SPDX-License-Identifier: MIT OR Apache-2.0

// Wires the page together: the tabs, the search, the theme and the keys.

import { loadAddress, saveAddress } from 'rprof/address';
import { drawBooks, drawHeader } from 'rprof/books';
import { drawControls } from 'rprof/controls';
import { calls } from 'rprof/data';
import { input, part } from 'rprof/dom';
import { formatAmount } from 'rprof/events';
import { drawFilters } from 'rprof/filters';
import { drawFlame } from 'rprof/flame';
import { drawKeepingFocus, enableArrowKeys, setTabStop } from 'rprof/focus';
import { drawFunctions } from 'rprof/functions';
import { drawMemory } from 'rprof/memory';
import { drawNavigation } from 'rprof/navigation';
import { change, derived, state, watch } from 'rprof/state';
import { drawTimeline } from 'rprof/timeline';
import { labels, matches, totalsBy, weights } from 'rprof/tree';
import { share } from 'rprof/wording';
import { NO_ZOOM, isZoomed } from 'rprof/zoom';

/** @type {Record<string, () => void>} */
const panels = {
  flame() {
    drawFlame();
    drawNavigation();
  },
  functions: drawFunctions,
  memory: drawMemory,
  books: drawBooks,
};
const tabs = [...part('tabs').querySelectorAll('button')].map((button) => ({
  button,
  tab: button.getAttribute('aria-controls') ?? '',
}));
const search = input('search');

const drawFound = derived(() => [weights(), matches()], () => {
  const found = matches();
  const count = found && totalsBy(1, (node) => (found[labels[node] >> 1] ? 0 : 1))[0];
  const prefix = calls.isOnlyData ? 'Self time of the matches:' : 'Found in';
  part('found').textContent = count === null ? '' : `${prefix} ${formatAmount(count)}, ${share(count, weights().under[0])}`;
});

function drawPage() {
  document.documentElement.classList.toggle('dark', state.dark);
  for (const { button, tab } of tabs) {
    button.setAttribute('aria-selected', String(tab === state.tab));
    part(tab).hidden = tab !== state.tab;
  }
  setTabStop(tabs.map(({ button }) => button), tabs.find(({ tab }) => tab === state.tab)?.button);
  drawHeader();
  drawControls();
  drawFilters();
  drawTimeline();
  drawFound();
  panels[state.tab]();
}

watch(() => drawKeepingFocus(drawPage));
watch(saveAddress);

for (const { button, tab } of tabs) button.onclick = () => change({ tab });
enableArrowKeys(part('tabs'), '[role=tab]', ['ArrowLeft', 'ArrowRight']);

const darkness = matchMedia('(prefers-color-scheme: dark)');
darkness.onchange = () => change({ dark: darkness.matches });
part('theme').onclick = () => change({ dark: !state.dark });

onresize = () => change({ size: `${innerWidth} ${innerHeight} ${devicePixelRatio}` });
onkeydown = (event) => {
  if (event.target === search) return;
  if (event.key === '/') {
    event.preventDefault();
    search.select();
    search.focus();
  } else if (event.key === 'Escape') {
    change(isZoomed() ? NO_ZOOM : { range: null, cpu: null, thread: null, window: null });
  }
};

loadAddress();
change({ dark: darkness.matches });
