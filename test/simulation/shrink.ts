import { History, type Result, type Rig } from './history.js';
import type { Action, Move, Plan } from './plan.js';

/** Takes out whatever the failure does not need, until nothing more can go. */
export async function shrink(rig: Rig, failure: Result): Promise<Plan> {
  let { plan } = failure;
  const stillFails = async (candidate: Plan): Promise<boolean> => {
    const result = await History.replay(rig, candidate);
    if (result.violation?.rule !== failure.violation!.rule) return false;
    plan = result.plan;
    return true;
  };
  for (let size = plan.moves.length >> 1; size > 1; size >>= 1) {
    for (let at = plan.moves.length - size; at >= 0; at -= size)
      if (at < plan.moves.length) await stillFails({ ...plan, moves: plan.moves.toSpliced(at, size) });
  }
  for (let before; before !== plan;) {
    before = plan;
    for (let index = 0, candidates = simplerPlans(plan); index < candidates.length;) {
      if (await stillFails(candidates[index]!)) candidates = simplerPlans(plan);
      else index++;
    }
  }
  return plan;
}

function simplerPlans({ setting, moves }: Plan): Plan[] {
  const simplerMove = (move: Move): Move[][] => [
    ...(move.move === 'call' ? simplerBodies(move.body).map((body) => [{ ...move, body }]) : []),
    ...(move.hops === undefined ? [] : [[{ ...move, hops: undefined }]]),
  ];
  // A lane that is held only to let all pass one by one needs neither move.
  const lanes = new Set(moves.flatMap((move) => ('lane' in move ? [move.lane] : [])));
  const fewerMoves = [
    ...[...lanes].map((lane) => moves.filter((move) => !('lane' in move && move.lane === lane))),
    ...replacing(moves, () => [[]]),
    ...replacing(moves, simplerMove),
  ];
  const settings = [
    ...(setting.apps > 1 ? [{ ...setting, apps: setting.apps - 1 }] : []),
    ...(setting.masters > 1 ? [{ ...setting, masters: 1 }] : []),
    ...replacing(setting.caches, (cache) => [
      ...(cache.isLate ? [[{ ...cache, isLate: false }]] : []),
      ...(Object.keys(cache.policy).length > 1 ? [[{ ...cache, policy: { provider: cache.policy.provider } }]] : []),
    ]).map((caches) => ({ ...setting, caches })),
  ];
  return [...fewerMoves.map((it) => ({ setting, moves: it })), ...settings.map((it) => ({ setting: it, moves }))];
}

function simplerBodies(body: readonly Action[]): Action[][] {
  return replacing(body, (action) => {
    if (!('body' in action)) return [[]];
    const simpler: Action[][] = [[], ...simplerBodies(action.body).map((it) => [{ ...action, body: it }])];
    const isFree = ({ do: name }: Action): boolean => name !== 'savepoint' && name !== 'borrowRunner';
    if (action.body.every(isFree)) simpler.splice(1, 0, action.body);
    if ('outcome' in action && action.outcome !== 'value') simpler.push([{ ...action, outcome: 'value' }]);
    if (action.do === 'getOrAddMany')
      simpler.push(...action.keys.map((key): Action[] => [{ ...action, do: 'getOrAdd', keys: [key] }]));
    return simpler;
  });
}

/** Each list in which one item has given way to one of its replacements. */
function replacing<T>(items: readonly T[], replacementsOf: (item: T) => T[][]): T[][] {
  return items.flatMap((item, index) => replacementsOf(item).map((others) => items.toSpliced(index, 1, ...others)));
}
