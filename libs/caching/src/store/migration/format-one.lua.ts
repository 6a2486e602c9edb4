import { MARKS } from '../../redis/scripts/marks.lua.js';
import { type Operation, operation } from '../../redis/scripts/script.js';

/**
 * A topic's *seal* is a string where format 1 has its head. Release 0.2.0 keeps a *cursor* in our head's field
 * `format1:<topic>`, and clears the topic's caches if it finds a cursor and no seal. So sealing deletes the cursor.
 *
 * KEYS: head, guard, beacon, scratch, and the seals. ARGV: the time if the topics have just been migrated, or else
 * nothing, and the topics. Replies with those that have to be migrated.
 */
export const SEAL: string = String.raw`
local call, head, now, unmigrated = redis.call, KEYS[1], ARGV[1], {}
-- A full server checks only the first write, and takes this one.
call('UNLINK', KEYS[4])
for index = 2, #ARGV do
  local topic, seal = ARGV[index], KEYS[3 + index]
  local fields = redis.pcall('HKEYS', seal)
  local isOld = not fields.err and (#fields > 0 or call('HGET', head, 'format1:' .. topic))
  if isOld and now == '' then
    unmigrated[#unmigrated + 1] = topic
  else
    for _, field in ipairs(fields) do
      local cache = string.match(field, '^stamp:(.+)')
      if cache then call('HSETNX', head, 'use:' .. cache .. ':' .. topic, now) end
      if cache then call('HSETNX', head, 'cache:' .. cache, ' ' .. topic) end
    end
    if isOld then call('UNLINK', KEYS[2], KEYS[3]) end
    call('SET', seal, '2', 'PX', 7200000)
    call('HDEL', head, 'format1:' .. topic)
  end
end
return unmigrated
`;

/**
 * Unless the cursor shows that format 2 has had every invalidation of format 1, this clears the run's cache in format 2.
 * A run with no cache moves the cursor to the end instead. Keys: the old head and stream. Arguments: the cursor's field.
 */
export const CATCH_UP: Operation = operation('catchUp', {
  uses: [MARKS],
  body: String.raw`
  local oldHead, stream, field = nextKey(), nextKey(), nextArgument()
  local old = typed(try('HMGET', oldHead, 'partitions', 'last'))
  local cursor = match(call('HGET', head, field) or '', ' (%d+%-%d+) ')
  local isBehind = old and (old[2] or not (old[1] and cursor))
  -- Only the entries of format 1 have no serial.
  for _, entry in ipairs(old and not isBehind and typed(try('XREVRANGE', stream, '+', '(' .. cursor)) or {}) do
    isBehind = isBehind or not match(entry[2][4] or '', ':')
  end
  if isBehind and kind ~= '' then
    invalidate({ KEYS[firstMark] })
  elseif isBehind then
    local newest = (typed(try('XREVRANGE', stream, '+', '-', 'COUNT', 1)) or {})[1] or { '0-0', {} }
    call('HSET', head, field, newest[1] .. ' ' .. newest[1] .. ' ' .. (newest[2][4] or ''))
    call('HDEL', oldHead, 'last')
  end
  reply(1)
  `,
});

/**
 * Moves a value or hash of format 1 to format 2, if it is valid by the rules of 0.1.0.
 * Keys: entry, mark, the old entry, the old head, and the old list of each of the run's tags.
 * Arguments: the cache, the key, and the run's tags. Replies with the entry's tags if it has others, and else with 1.
 */
export const ADOPT: Operation = operation('adopt', {
  keyed: true,
  uses: [MARKS],
  body: String.raw`
  for _ = 1, calls do
    local entry, _, old, oldHead = nextKey(), nextKey(), nextKey(), nextKey()
    local cache, id, declared = nextArgument(), nextArgument(), nextArgument()
    local value = typed(try('GET', old))
    local text = value or typed(try('HGET', old, US)) or ''
    local stamp, grace, heldTags, version, renewal, payload =
      match(text, '^([^\31]*)\31(%d*)\31([^\31]*)\31([^\31]*)\31([^\31]*)\31(.*)')
    local stands = stamp and stamp == typed(try('HGET', oldHead, 'stamp:' .. cache))
    local isDeclared = not stands or heldTags == declared
    for _ = 1, tags do stands = typed(try('ZSCORE', nextKey(), id)) and stands end
    if stands and isDeclared then
      local left = call('PTTL', old)
      local lifetime = left < 0 and '' or string.format('%.0f', left - (tonumber(grace) or 0))
      local start = opening .. stampOf(generations.written, pinAll(left < 0 and FOR_EVER or left + 1))
      local header = table.concat({ start, version, grace, heldTags, '', lifetime, renewal, '' }, US)
      call('RENAME', old, entry)
      if value then
        call('SET', entry, header .. payload, 'KEEPTTL')
      else
        call('HSET', entry, US, header, unpack(({ w = { '\29', '' }, n = { '\28', '' } })[payload] or {}))
      end
    end
    reply(isDeclared and 1 or heldTags)
  end
  `,
});

/** Keys: a set where 0.1.0 keeps it, and where this release does. Replies 1. */
export const MOVE_SET: Operation = operation('moveSet', {
  body: String.raw`
  for _ = 1, calls do
    local old, new = nextKey(), nextKey()
    if call('EXISTS', old) == 1 then call('RENAME', old, new) end
    reply(1)
  end
  `,
});
