import { LATER } from './prelude.lua.js';
import { type Operation, operation } from './script.js';

/** Entries without events are rare, so trimming looks back over no more than this. */
const MOST_EMPTY_ENTRIES: number = 16;

/** For operations on the run's stream, and on its consumer groups. */
const GROUPS: string = String.raw`
local function streamOfRun()
  return KEYS[firstStream + route.first - 1]
end

local function groups()
  local positions = {}
  for _, fields in ipairs(call('EXISTS', streamOfRun()) == 1 and call('XINFO', 'GROUPS', streamOfRun()) or {}) do
    local group = {}
    for index = 1, #fields, 2 do group[fields[index]] = fields[index + 1] end
    positions[group.name] = group['last-delivered-id']
  end
  return positions
end

local function moveGroup(group, id)
  if try('XGROUP', 'SETID', streamOfRun(), group, id).err then
    -- The entry gives a stream that is made here its lifetime.
    if call('EXISTS', streamOfRun()) == 0 then announce('') end
    call('XGROUP', 'CREATE', streamOfRun(), group, id, 'MKSTREAM')
  end
end
`;

/**
 * A group goes with its stream, or when it is trimmed past. Two keys outlast it, and tell a returning reader what it lost.
 * Its *bookmark* is its ID. The topic's *ledger* is a hash that says how far events went:
 * - `before`: the ID of the entry that the newest event followed. A group that stands there or earlier has not had it.
 * - `born`: the first ID of the stream that got that event.
 * - `earlier`: what `before` was when the stream before that one ended.
 */
const LEDGER: string = String.raw`
local function birthOfStream()
  return call('HGET', head, 'born:' .. fields[2 + route.first])
end
`;

const BOOKMARKS: string = String.raw`
local function remember(bookmark, ledger, id, lifetime)
  call('SET', bookmark, id, 'PX', lifetime)
  if not typed(try('HGET', ledger, 'before')) then
    local previous = (typed(try('XREVRANGE', streamOfRun(), '+', '-', 'COUNT', 2)) or {})[2]
    call('UNLINK', ledger)
    call('HSET', ledger, 'before', previous and previous[1] or '0-0', 'born', birthOfStream() or '')
    expire(ledger, lifetime)
  end
  keep(ledger, tonumber(lifetime))
end
`;

/** Keys: the topic's ledger. Arguments: an encoded event. Replies 1. */
export const PUBLISH: Operation = operation('publish', {
  uses: [LEDGER],
  body: String.raw`
  mayGrow()
  for index = 1, calls do
    local ledger = nextKey()
    if index == 1 then
      -- Only a topic with groups has a ledger.
      local before, born = unpack(typed(try('HMGET', ledger, 'before', 'born')) or {})
      if before then
        local birth = birthOfStream()
        if birth and birth ~= born then call('HSET', ledger, 'born', birth, 'earlier', before) end
        call('HSET', ledger, 'before', match(state[2 + route.first] or '', '^%S+') or now .. '-0')
      end
    end
    announce('e' .. nextArgument())
    reply(1)
  end
  `,
});

/** Arguments: the stream's lifetime, and an ID. Renews the lifetime, and trims the entries before that ID. Replies 1. */
export const TRIM: Operation = operation('trim', {
  weight: 64,
  uses: [LATER, GROUPS],
  body: String.raw`
  -- A reader takes a missing entry for a gap, so a group keeps the one that it stands on until it loses an event.
  local function oldestNeeded(id, positions)
    local oldest, isStoodOn = id, {}
    for _, position in pairs(positions) do
      if later(id, position) then isStoodOn[position] = true end
    end
    for _ = 1, next(isStoodOn) and ${MOST_EMPTY_ENTRIES} or 0 do
      local entry = call('XREVRANGE', streamOfRun(), id, '-', 'COUNT', 2)[2]
      if not entry then break end
      id = entry[1]
      if isStoodOn[id] then oldest = id end
      if string.find('\n' .. (entry[2][6] or ''), '\ne', 1, true) then break end
    end
    return oldest
  end

  for _ = 1, calls do
    local lifetime, cutoff = nextArgument(), nextArgument()
    expire(streamOfRun(), lifetime)
    -- The newest of the old entries stays, since a reader that is keeping up may still stand on it.
    local kept = (typed(try('XREVRANGE', streamOfRun(), cutoff, '-', 'COUNT', 1)) or {})[1]
    if kept then
      local positions = groups()
      local oldest = oldestNeeded(kept[1], positions)
      call('XTRIM', streamOfRun(), 'MINID', oldest)
      for name, position in pairs(positions) do
        if later(oldest, position) then call('XGROUP', 'DESTROY', streamOfRun(), name) end
      end
    end
    reply(1)
  end
  `,
});

/**
 * Keys: bookmark, ledger. Arguments: a group, the ID at which a new one starts, and the keys' lifetime.
 * Replies with its ID, and 1 if it is new. A group that has lost events gets an ID that the stream no longer has.
 */
export const FIND_BOOKMARK: Operation = operation('findBookmark', {
  uses: [LATER, GROUPS, LEDGER, BOOKMARKS],
  body: String.raw`
  -- A group that had every event of the streams that have expired goes on at the start of this one.
  local function resume(id, ledger)
    local birth = birthOfStream()
    if not later(birth, id) then return id end
    local before, born, earlier = unpack(typed(try('HMGET', ledger, 'before', 'born', 'earlier')) or {})
    if born == birth then before = earlier end
    return later(id, before) and birth or id
  end

  for _ = 1, calls do
    local bookmark, ledger = nextKey(), nextKey()
    local group, start, lifetime = nextArgument(), nextArgument(), nextArgument()
    local position = groups()[group]
    local known = position or match(typed(try('GET', bookmark)) or '', '^%d+%-%d+$')
    local id = known and resume(known, ledger) or start
    if id ~= position then moveGroup(group, id) end
    remember(bookmark, ledger, id, lifetime)
    reply({ id, known and 0 or 1 })
  end
  `,
});

/** Keys: bookmark, ledger. Arguments: a group, an ID, and the keys' lifetime. Replies 1. */
export const MOVE_BOOKMARK: Operation = operation('moveBookmark', {
  uses: [GROUPS, LEDGER, BOOKMARKS],
  body: String.raw`
  for _ = 1, calls do
    local bookmark, ledger = nextKey(), nextKey()
    local group, id, lifetime = nextArgument(), nextArgument(), nextArgument()
    moveGroup(group, id)
    remember(bookmark, ledger, id, lifetime)
    reply(1)
  end
  `,
});
