// SPDX-License-Identifier: MIT OR Apache-2.0
// @ts-check

// Binds the form controls to the state in both directions, so that they match the view after Back or a reload.

import { IDLE, bounds, calls, samples, sessions } from 'rprof/data';
import { input, make, part } from 'rprof/dom';
import { eventNames } from 'rprof/events';
import { zoomToMatch } from 'rprof/navigation';
import { formatRange, parseRange, snapRange } from 'rprof/range';
import { change, derived, state } from 'rprof/state';

const eventSelect = /** @type {HTMLSelectElement} */ (part('event'));
const recordingSelect = /** @type {HTMLSelectElement} */ (part('recording'));
const timeInput = input('time');
const searchInput = input('search');

/** Leaves text that is being typed alone until the range changes. */
const drawTime = derived(() => [state.range], () => {
  timeInput.value = formatRange(state.range);
  timeInput.setCustomValidity('');
});

export function drawControls() {
  eventSelect.selectedIndex = state.event;
  recordingSelect.selectedIndex = (state.recording ?? -1) + 1;
  input('idle').checked = state.busy;
  input('inverted').checked = state.inverted;
  if (searchInput.value !== state.search) searchInput.value = state.search;
  drawTime();
}

eventSelect.append(...eventNames.map((name) => make('option', {}, name)));
eventSelect.hidden = eventNames.length < 2;
eventSelect.onchange = () => change({ event: eventSelect.selectedIndex });

recordingSelect.append(
  make('option', {}, 'All recordings'),
  ...sessions.map(({ headline }, index) => make('option', {}, `${index + 1}: ${headline}`)),
);
recordingSelect.hidden = sessions.length < 2 || calls.isOnlyData;
recordingSelect.onchange = () => {
  const index = recordingSelect.selectedIndex;
  change({ recording: index > 0 ? index - 1 : null, frame: null });
};

timeInput.placeholder = bounds.map((time) => Number((time / 1e6).toFixed(2))).join('-');
timeInput.oninput = () => timeInput.setCustomValidity('');
timeInput.onchange = () => {
  const range = parseRange(timeInput.value);
  if (range || !timeInput.value.trim()) {
    change({ range: range && snapRange(range), window: null, frame: null });
  } else {
    timeInput.setCustomValidity(`Expected rising seconds within ${formatRange(bounds)}, as FROM-TO, FROM- or -TO.`);
    timeInput.reportValidity();
  }
};

part('idle-choice').hidden = !samples.modes.includes(IDLE);
input('idle').onchange = () => change({ busy: input('idle').checked });
input('inverted').onchange = () => change({ inverted: input('inverted').checked });

searchInput.oninput = () => change({ search: searchInput.value, inspected: null });
searchInput.addEventListener('keydown', (event) => {
  if (event.key === 'Enter' && state.tab === 'flame') zoomToMatch();
});
