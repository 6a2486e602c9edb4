import { MARKS } from './marks.lua.js';
import { type Operation, operation } from './script.js';

/** A value is a string: its header and then its payload. A hash keeps its header in the field US. A set has none. */
export const ENTRIES: string = String.raw`
local function nextItems()
  local count = tonumber(nextArgument())
  argumentAt = argumentAt + count
  return { unpack(ARGV, argumentAt - count + 1, argumentAt) }
end

local function setValue(entry, text, lifetime)
  if lifetime == '0' then call('SET', entry, text) else call('SET', entry, text, 'PX', lifetime) end
end

-- Takes the arguments of one entry: its lifetime, its text after the stamp and, for a hash, the number of fields that
-- were staged and the other items. With staged fields it takes their key too. Without a start it stores nothing.
local function store(entry, start)
  argumentAt = argumentAt + 2
  local lifetime, text = ARGV[argumentAt - 1], ARGV[argumentAt]
  if kind == 'value' then return start and setValue(entry, start .. text, lifetime) end
  local staged, items = tonumber(nextArgument()), nextItems()
  local stage = staged > 0 and nextKey()
  if not start then return end
  call('UNLINK', entry)
  if stage then
    if call('HLEN', stage) ~= staged then error('a part of a large hash was lost', 0) end
    call('RENAME', stage, entry)
  end
  call('HSET', entry, US, start .. text, unpack(items))
  expire(entry, lifetime)
end
`;

/** The header of a value or hash, without copying a large value. */
export const HEADER: string = String.raw`
local function headerOf(entry)
  local HEADER = '^' .. string.rep('[^\31]*\31', 7)
  local start = typed(try('GETRANGE', entry, 0, 1023))
  if not start then return typed(try('HGET', entry, US)) end
  if start == '' then return false end
  return match(start, HEADER) or match(call('GET', entry), HEADER) or start
end
`;

/** Keys: entry, mark. Arguments: what `store` takes. Replies 1. */
export const PUT: Operation = operation('put', {
  keyed: true,
  uses: [MARKS, ENTRIES],
  body: String.raw`
  mayGrow()
  local start, marks = opening .. stampOf(generations.written, pinAll(longest)), {}
  for index = 1, calls do
    keyAt = keyAt + 2
    marks[index], replies[replied + index] = KEYS[keyAt], 1
    store(KEYS[keyAt - 1], start)
  end
  invalidate(marks)
  `,
});

/**
 * Keys: entry, mark. Arguments: a ticket, and what `store` takes. The ticket is the token of the key's mark and then a
 * stamp. If one of them has changed, the entry is removed instead. Replies 1, or 0 if it was.
 */
export const COMMIT: Operation = operation('commit', {
  keyed: true,
  uses: [MARKS, ENTRIES],
  body: String.raw`
  mayGrow()
  local tokens = pinAll(longest)
  for _ = 1, calls do
    local entry, mark, ticket = nextKey(), nextKey(), nextArgument()
    local stands = ticket == match(typed(try('GET', mark)) or '', '^[^\31]*') .. ',' .. stampOf(generations.loaded, tokens)
    invalidate({ mark })
    call('UNLINK', entry)
    store(entry, stands and opening .. stampOf(generations.written, tokens))
    reply(stands and 1 or 0)
  end
  `,
});

/** Keys: entry, mark. Replies 1. */
export const REMOVE: Operation = operation('remove', {
  keyed: true,
  uses: [MARKS],
  body: String.raw`
  local entries, marks = {}, {}
  for index = 1, calls do
    entries[index], marks[index] = nextKey(), nextKey()
    reply(1)
  end
  invalidate(marks)
  call('UNLINK', unpack(entries))
  `,
});

/** Keys: entry, mark. Arguments: items. Removes these fields of a hash, whether or not it is valid. Replies 1. */
export const REMOVE_FIELDS: Operation = operation('removeFields', {
  keyed: true,
  uses: [MARKS, ENTRIES],
  body: String.raw`
  for _ = 1, calls do
    local entry, mark, fields = nextKey(), nextKey(), nextItems()
    invalidate({ mark })
    typed(try('HDEL', entry, unpack(fields)))
    reply(1)
  end
  `,
});

/** Builds a large hash aside, so that no reader sees half of it. Keys: the stage. Arguments: items. Replies 1. */
export const STAGE: Operation = operation('stage', {
  uses: [MARKS, ENTRIES],
  body: String.raw`
  mayGrow()
  for _ = 1, calls do
    local stage = nextKey()
    call('HSET', stage, unpack(nextItems()))
    call('PEXPIRE', stage, 60000)
    reply(1)
  end
  `,
});

/**
 * Keys: entry, mark. Arguments: the digest of a header that was found invalid, or nothing. Deletes the entry if it still
 * has that header. Replies 0 if there is no entry afterwards, and else with its header and that one's digest.
 */
export const DISCARD: Operation = operation('discard', {
  keyed: true,
  uses: [HEADER],
  body: String.raw`
  for _ = 1, calls do
    local entry, _, invalid = nextKey(), nextKey(), nextArgument()
    local header = headerOf(entry)
    local digest = header and redis.sha1hex(header)
    if digest == invalid then call('UNLINK', entry) end
    reply(header and digest ~= invalid and { header, digest } or 0)
  end
  `,
});
