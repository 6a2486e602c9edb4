import { byId, show } from './dom.js';
import { money } from './format.js';
import { connectForm, showSwitches } from './forms.js';
import { clearMessages, followState } from './messages.js';
import { showReplicas } from './replicas.js';
import { poll } from './server.js';
import { showTimeline } from './timeline.js';

let state = { replicas: [], timeline: [] };

function showState(reply, askedAt) {
  byId('offline').hidden = reply !== undefined;
  show(byId('stored-price'), reply ? money(reply.stored.priceCents) : '–');
  if (reply && state.run && reply.run !== state.run) clearMessages();
  if (reply) followState(reply, askedAt);
  state = reply ?? state;
  document.body.dataset.app = state.faults ? 'demo' : 'sample';
  showReplicas(state);
  showSwitches(byId('faults'), state.faults?.shared);
  showTimeline(state.timeline);
}

for (const form of document.forms) connectForm(form);
await poll('dashboard', document.body, showState);
