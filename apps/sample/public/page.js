// Everything that the server sends is shown through textContent, so a product's name can never become markup.
const REFRESH_INTERVAL = 250;
const RATIO_WINDOW = 5000;
const TIERS = { local: 'memory', redis: 'Redis', database: 'database' };
const CONNECTIONS = {
  up: ['Redis up', 'good'],
  degraded: ['Redis degraded', 'warn'],
  down: ['No Redis', 'bad'],
  none: ['Memory only', ''],
};

const byId = (id) => document.getElementById(id);
const money = (cents) => (cents / 100).toLocaleString('en-US', { style: 'currency', currency: 'USD' });
const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${Number((ms / 1000).toFixed(1))} s`);
const cards = new Map();
let shownTimeline;

/** A copy of a template, as its `root` and its fields by name. */
function instantiate(id) {
  const root = byId(id).content.firstElementChild.cloneNode(true);
  return {
    root,
    ...Object.fromEntries([...root.querySelectorAll('[data-field]')].map((node) => [node.dataset.field, node])),
  };
}

function show(node, text, tone = '') {
  if (node.textContent !== text) node.textContent = text;
  node.dataset.tone = tone;
}

function report(problem, source) {
  const box = byId('problem');
  if (!problem && box.dataset.source !== source && source === 'refresh') return;
  box.textContent = problem ?? '';
  box.hidden = !problem;
  box.dataset.source = source;
}

async function send(method, path, body = {}) {
  try {
    const response = await fetch(path, {
      method,
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(body),
    });
    report(response.ok ? undefined : String((await response.json()).message), 'control');
  } catch {
    report('The server does not answer.', 'refresh');
  }
}

function addCard(name) {
  const card = { ...instantiate('replica'), samples: [{ hits: 0, misses: 0, at: performance.now() }] };
  card.root.dataset.replica = name;
  card.name.textContent = `Replica ${name}`;
  for (const button of card.links.children) {
    button.onclick = () => send('PUT', 'faults/link', { replica: name, link: button.dataset.link });
  }
  byId('replicas').append(card.root);
  byId('writer').append(new Option(`Replica ${name}`, name));
  cards.set(name, card);
  return card;
}

function recentHitRatio({ samples }, { localHits, redisHits, misses }) {
  const now = { hits: localHits + redisHits, misses, at: performance.now() };
  while (samples.length > 1 && now.at - samples[0].at > RATIO_WINDOW) samples.shift();
  samples.push(now);
  const hits = now.hits - samples[0].hits;
  return hits / Math.max(1, hits + misses - samples[0].misses);
}

function showReplica({ name, status }, newestRevision, link) {
  const card = cards.get(name) ?? addCard(name);
  card.links.hidden = !link;
  for (const button of card.links.children) button.ariaPressed = String(button.dataset.link === link);
  if (!status) return show(card.connection, 'Not answering', 'bad');

  const { product, stats } = status;
  const usesRedis = status.redis !== 'none';
  show(card.connection, ...CONNECTIONS[status.redis]);
  show(card.product, product.name);
  show(card.price, money(product.priceCents));
  card.behind.hidden = product.revision >= newestRevision;
  show(card.tier, TIERS[status.tier]);
  show(card.ratio, `${(100 * recentHitRatio(card, stats)).toFixed(1)}%`);
  show(card.loads, String(stats.loads));
  show(card.doorbell, ...(usesRedis ? (status.doorbellLive ? ['live', 'good'] : ['down', 'bad']) : ['not needed']));
  show(card.poll, usesRedis ? duration(status.pollInterval) : 'not needed');
  show(card.undelivered, String(status.undeliveredInvalidations), status.undeliveredInvalidations > 0 ? 'warn' : '');
}

function catchUpBar({ replica, state, milliseconds, tier }) {
  const bar = instantiate('bar');
  const time = duration(milliseconds);
  const results = { 'caught-up': `${time}, ${TIERS[tier]}`, waiting: `${time}, waiting`, unknown: `over ${time}` };
  bar.name.textContent = replica;
  bar.result.textContent = results[state];
  bar.root.dataset.state = state;
  bar.root.dataset.tone = milliseconds < 50 ? 'good' : milliseconds < 1000 ? 'warn' : 'bad';
  // From 1 ms to 10 s.
  bar.fill.style.width = `${Math.min(100, 25 * Math.log10(1 + milliseconds))}%`;
  return bar.root;
}

function describe(entry) {
  if (entry.type === 'edit') return `Price set to ${money(entry.priceCents)} through replica ${entry.replica}`;
  if (entry.type === 'fault') return entry.text;
  const reads = `${entry.loads} database ${entry.loads === 1 ? 'read' : 'reads'}`;
  return `Stampede on a cold key: ${entry.requests} requests in ${duration(entry.milliseconds)}, ${reads}`;
}

function timelineItem(entry) {
  const item = instantiate('entry');
  item.root.dataset.type = entry.type;
  item.time.textContent = new Date(entry.at).toLocaleTimeString('en-GB');
  item.text.textContent = describe(entry);
  item.bars.append(...(entry.catchUps ?? []).map(catchUpBar));
  return item.root;
}

function showState({ replicas, timeline, faults }) {
  show(
    byId('intro'),
    faults
      ? 'Three processes share one database and one Redis, and each answers from its own memory. Change the price, break something, and watch them agree.'
      : 'This is a single process. Run “npm run demo” for three replicas on one Redis, with faults to inject.',
  );
  const newestRevision = Math.max(...replicas.map(({ status }) => status?.product.revision ?? 0));
  for (const replica of replicas) showReplica(replica, newestRevision, faults?.links[replica.name]);

  byId('redis').hidden = !faults;
  if (faults) {
    show(byId('redis'), faults.redisRunning ? 'Stop Redis' : 'Start Redis');
    byId('redis').onclick = () => send('PUT', 'faults/redis', { running: !faults.redisRunning });
  }
  // Rebuilt only on a change, so that its text can be selected.
  if (JSON.stringify(timeline) !== shownTimeline) byId('timeline').replaceChildren(...timeline.map(timelineItem));
  shownTimeline = JSON.stringify(timeline);
}

async function refresh() {
  try {
    showState(await (await fetch('dashboard')).json());
    report(undefined, 'refresh');
  } catch {
    report('The server does not answer.', 'refresh');
  }
  setTimeout(refresh, REFRESH_INTERVAL);
}

byId('controls').onsubmit = (event) => {
  event.preventDefault();
  void send('POST', 'dashboard/price', {
    replica: byId('writer').value,
    priceCents: Math.round(byId('price').valueAsNumber * 100),
  });
};
byId('stampede').onclick = async ({ target }) => {
  target.disabled = true;
  await send('POST', 'dashboard/stampede');
  target.disabled = false;
};
await refresh();
