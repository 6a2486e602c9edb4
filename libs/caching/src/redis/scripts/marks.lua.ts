import { type Operation, operation } from './script.js';

/**
 * A mark is a string that starts with a token. An entry records the tokens of its marks, and deleting a mark invalidates
 * all that recorded it. The mark of a key also carries that key's lease, after a US.
 */
export const MARKS: string = String.raw`
local made = 0

-- A mark's token, which is made if there is none, and whether the mark had to be given longer to live.
local function pin(mark, lifetime)
  local text = typed(try('GET', mark))
  local held, lease = match(text or '', '^([%w_.-]*)(.*)$')
  if lease ~= '' and sub(lease, 1, 1) ~= US then held, lease = '', '' end
  if held ~= '' then return held, keep(mark, lifetime) end
  made = made + 1
  held = token .. '.' .. made
  local left = lease ~= '' and call('PTTL', mark) or 0
  call('SET', mark, held .. lease)
  return held, keep(mark, math.max(lifetime, left), 0)
end

-- The tokens of the run's cache and tags, which are pinned for this long.
local function pinAll(lifetime)
  local cache, extended = pin(KEYS[firstMark], lifetime)
  -- The head vouches for every entry, so it outlives them all.
  if extended then keep(head, lifetime + HOUR) end
  local tokens = { cache }
  for index = 1, tags do tokens[1 + index] = pin(KEYS[firstMark + 1 + index], lifetime) end
  return tokens
end

-- What an entry records: the partition's generation, and the tokens of its cache and tags.
local function stampOf(generation, tokens, count)
  return generation .. ',' .. table.concat(tokens, ',', 1, count or #tokens)
end

-- Invalidates marks of the run's cache, and with them its mark 'any'.
local function invalidate(marks)
  local names = {}
  for index = 1, #marks do names[index] = sub(marks[index], nameStart) end
  announce('x' .. table.concat(names, '\nx'))
  call('UNLINK', KEYS[firstMark + 1], unpack(marks))
end
`;

/**
 * Keys: a mark. Arguments: the cache's name, and `1` if its entries are to be swept even though they all expire.
 * Replies 1 when a sweep is due, else 0.
 */
export const INVALIDATE: Operation = operation('invalidate', {
  uses: [MARKS],
  body: String.raw`
  for _ = 1, calls do
    local mark, cache, sweepsAnyway = nextKey(), nextArgument(), nextArgument() == '1'
    local left = call('PTTL', mark)
    local isDue = kind ~= 'set' and (left == -1 or left > 24 * HOUR or sweepsAnyway and left > 0)
    invalidate({ mark })
    if isDue then call('HSET', head, 'sweep:' .. cache, token) end
    reply(isDue and 1 or 0)
  end
  `,
});

/**
 * Keys: marks of the run's cache. Arguments: their count.
 * Replies with the ID of the newest invalidation on the cache's stream, the generation of loads, and each token.
 */
export const PIN: Operation = operation('pin', {
  uses: [MARKS],
  body: String.raw`
  mayGrow()
  pinAll(longest)
  for _ = 1, calls do
    local pinned = { match(state[2 + route.first] or '', '^%S+') or '0-0', generations.loaded }
    for index = 1, tonumber(nextArgument()) do pinned[2 + index] = pin(nextKey(), longest) end
    reply(pinned)
  end
  `,
});

/**
 * Keys: a mark. Arguments: the lifetime that it needs, and `1` if it may be shortened. Replies 1 if it was shortened,
 * which takes a mark that has no lease and would live more than twice as long.
 */
export const FIT_MARK: Operation = operation('fitMark', {
  body: String.raw`
  for _ = 1, calls do
    local mark, lifetime, mayShorten = nextKey(), nextArgument(), nextArgument() == '1'
    local left = call('PTTL', mark)
    local isTooLong = mayShorten and (left == -1 or left > 2 * lifetime) and not match(typed(try('GET', mark)) or US, US)
    if isTooLong then expire(mark, lifetime) else keep(mark, lifetime == '0' and FOR_EVER or tonumber(lifetime), left) end
    reply(isTooLong and 1 or 0)
  end
  `,
});
