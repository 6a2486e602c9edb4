// Puts plans into words.
import { type Action, type Change, type Move, nameOf, type Setting } from './plan.js';

const ENDINGS = {
  value: [],
  nothing: ['return undefined'],
  failure: ['throw'],
  refused: ['return what is refused'],
  expired: ['return with a ttl of 0'],
};

export function describeSetting({ apps, masters, caches, keys, audit }: Setting): string {
  const lines = caches.map(({ name, kind, policy, isLate }) => {
    const { tags = [], hasResultTags = false } = keys.find(({ cache }) => cache === name) ?? {};
    const tagging = tags.length > 0 ? `, tags ${tags.join(' ')}${hasResultTags ? ' from the result' : ''}` : '';
    return `  ${name}: ${kind}, ${JSON.stringify(policy)}${tagging}${isLate ? ', defined on first use' : ''}`;
  });
  if (audit) lines.push(`  Each has the policy audit: ${audit}, and each write follows a commit to the source.`);
  return [`Apps: ${apps}. Masters: ${masters}. A loader catches the errors of what it reads.`, ...lines].join('\n');
}

export function describeChange(change: Change): string {
  if (change.do === 'clear') return `clear(${change.cache})`;
  if (change.do === 'invalidateTag') return `invalidateTag(${change.tag} in ${change.cache ?? 'the whole app'})`;
  return `${change.do}(${nameOf(change.key)}${'item' in change ? `, ${change.item}` : ''})`;
}

export function describeCall(action: Extract<Action, { do: 'get' | 'peek' } | { keys: unknown }>): string {
  if ('keys' in action) return `${action.do}(${action.keys.map(nameOf).join(', ')})`;
  return `${action.do}(${nameOf(action.key)}${action.item ? `, ${action.item}` : ''})`;
}

export function describeMove(move: Move): string {
  const { hops } = move;
  return describeDecision(move) + (hops === undefined ? '' : ` (packets move ${hops} ${hops === 1 ? 'hop' : 'hops'})`);
}

function describeDecision(move: Move): string {
  switch (move.move) {
    case 'call':
      return `${move.app} runs ${move.body.map(describeAction).join('; ')}`;
    case 'resume':
      return `Pause ${move.gate} ends`;
    case 'hold':
      return `The ${move.lane} are held`;
    case 'release':
      return `The ${move.lane} flow again`;
    case 'pass':
      return `One of the ${move.lane} passes`;
    case 'wait':
      return `${move.milliseconds} ms pass`;
    case 'cut':
      return `The link ${move.link.app}-${move.link.master} is cut`;
    case 'rest':
      return 'Everything goes on, and then each app reads every key';
    case 'evict':
      return `Redis evicts ${move.key}`;
    case 'lose':
      return `The waiting ${move.lane} are lost`;
    case 'trim':
      return `${move.stream} is trimmed to a length of ${move.keeps}`;
    case 'flush':
      return 'Redis is flushed';
    case 'kill':
      return `${move.app} dies, and a new app starts`;
  }
}

function describeAction(action: Action): string {
  const block = (body: Action[], ...ending: string[]): string =>
    `{ ${[...body.map(describeAction), ...ending].join('; ')} }`;
  switch (action.do) {
    case 'get':
    case 'peek':
      return describeCall(action);
    case 'getOrAdd':
    case 'getOrAddMany':
      return `${describeCall(action)} ${block(action.body, ...ENDINGS[action.outcome])}`;
    case 'refresh':
      return `refresh(${nameOf(action.key)})`;
    case 'update':
      return `commit, and ${action.gate ? `after pause ${action.gate}` : 'forget to'} ${describeChange(action.change)}`;
    case 'pause':
      return `pause ${action.gate}`;
    case 'together':
      return `in one tick ${block(action.body)}`;
    case 'leaveBehind':
      return `unawaited, after pause ${action.gate} ${block(action.body)}`;
    case 'transaction':
    case 'runner':
    case 'savepoint':
      return `${action.do} ${block(action.body, action.commits ? 'commit' : 'roll back', ...(action.lingers ? [`pause ${action.lingers}`] : []))}`;
    case 'borrowRunner':
      return 'read through an open runner';
    default:
      return describeChange(action);
  }
}
