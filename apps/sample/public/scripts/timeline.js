import { byId, instantiate, keyedList, show } from './dom.js';
import { duration } from './format.js';

const TONES = { kept: 'good', broken: 'bad', excused: 'warn', pending: 'pending' };

function barView() {
  const { root, name, fill, result } = instantiate('bar');
  function update({ replica, state, milliseconds, standing }) {
    const time = duration(milliseconds);
    const results = {
      'caught-up': time,
      waiting: `${time}, waiting`,
      silent: 'does not answer',
      skipped: 'skipped it',
      returned: 'back, up to date',
    };
    const timed = state === 'caught-up' || state === 'waiting';
    show(name, replica);
    show(result, results[state]);
    root.dataset.state = state;
    root.dataset.tone = TONES[standing] ?? '';
    // From 1 ms to 10 s.
    fill.style.width = `${timed ? Math.min(100, 25 * Math.log10(1 + milliseconds)) : 0}%`;
  }
  return { root, update };
}

/** Gives a function that shows an outcome in the fields of a template. */
export function outcomeView(fields) {
  const showBars = keyedList(fields.bars, ({ replica }) => replica, barView);
  return ({ text = '', note = '', catchUps = [], verdict }) => {
    show(fields.text, text);
    show(fields.note, note);
    showBars(catchUps);
    show(fields.verdict, verdict?.text ?? '', TONES[verdict?.standing]);
    show(fields.advice, verdict?.advice ?? '');
  };
}

function entryView({ at }) {
  const fields = instantiate('entry');
  show(fields.time, new Date(at).toLocaleTimeString('en-GB'));
  return { root: fields.root, update: outcomeView(fields) };
}

export const showTimeline = keyedList(byId('timeline'), ({ id }) => id, entryView);
