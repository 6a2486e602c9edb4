import { byId, instantiate, keyedList, show } from './dom.js';
import { duration, money } from './format.js';
import { connectForm, showSwitches } from './forms.js';
import { poll } from './server.js';

const TIERS = { local: 'memory', redis: 'Redis', database: 'database' };
const CONNECTIONS = {
  up: ['Redis up', 'good'],
  degraded: ['Redis degraded', 'warn'],
  down: ['No Redis', 'bad'],
  none: ['Memory only', ''],
};
const SILENT = ['Does not answer', 'bad'];
const WAITING = 'Its invalidations are waiting for Redis, so the others may serve an old price.';
const UNKNOWN = ['–'];
const withRedis = (figure) => (status) => (status.redis === 'none' ? ['not needed'] : figure(status));

/** The text and tone of each field of a card. */
const FIGURES = {
  product: ({ product }) => [product.name],
  price: ({ product }) => [money(product.priceCents)],
  tier: ({ tier }) => [TIERS[tier]],
  ratio: ({ hitRatio }) => [`${(100 * hitRatio).toFixed(1)}%`],
  loads: ({ stats }) => [String(stats.loads)],
  doorbell: withRedis(({ doorbellLive }) => (doorbellLive ? ['live', 'good'] : ['down', 'bad'])),
  poll: withRedis(({ pollInterval }) => [duration(pollInterval)]),
  undelivered: ({ undeliveredInvalidations: count }) => [String(count), count > 0 ? 'warn' : ''],
  pid: ({ pid }) => [String(pid)],
};

/** Each replica's last reply: `undefined` if it did not answer, and absent until it has been asked. */
const statuses = new Map();

function showStatus(view, name, behind) {
  if (!statuses.has(name)) return;
  const status = statuses.get(name);
  show(view.connection, ...(status ? CONNECTIONS[status.redis] : SILENT));
  for (const [field, figure] of Object.entries(FIGURES)) {
    if (view[field]) show(view[field], ...(status ? figure(status) : UNKNOWN));
  }
  view.behind.hidden = !behind;
}

function cardView({ name }) {
  const card = instantiate('replica');
  card.root.dataset.replica = name;
  card.root.ariaLabel = card.name.textContent = `Replica ${name}`;
  card.replica.value = name;
  connectForm(card.controls);
  void poll(`dashboard/replicas/${name}`, card.root, (reply) => statuses.set(name, reply?.status));
  function update({ behind, whyBehind, switches }) {
    showStatus(card, name, behind);
    showSwitches(card.root, switches);
    const waiting = statuses.get(name)?.undeliveredInvalidations ? WAITING : '';
    show(card.advice, (behind && whyBehind) || waiting, 'warn');
  }
  return { root: card.root, update };
}

function summaryView({ name }) {
  const summary = instantiate('replica-summary');
  show(summary.name, `Replica ${name}`);
  return { root: summary.root, update: ({ behind }) => showStatus(summary, name, behind) };
}

const optionView = ({ name }) => ({ root: new Option(`Replica ${name}`, name) });
const nameOf = ({ name }) => name;
const lists = [
  keyedList(byId('replicas'), nameOf, cardView),
  keyedList(byId('replica-prices'), nameOf, summaryView),
  ...[...document.querySelectorAll('select[name="replica"]')].map((select) => keyedList(select, nameOf, optionView)),
];

export function showReplicas({ replicas, stored, timeline, faults }) {
  const verdict = timeline.find(({ catchUps }) => catchUps)?.verdict;
  const whyBehind = verdict?.advice ? `${verdict.text} ${verdict.advice}` : '';
  const items = replicas.map(({ name }) => ({
    name,
    behind: statuses.get(name)?.product.revision < stored.revision,
    whyBehind,
    switches: faults?.replicas[name],
  }));
  for (const showList of lists) showList(items);
}
