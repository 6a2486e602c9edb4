import { ENTRIES, HEADER } from './entries.lua.js';
import { MARKS } from './marks.lua.js';
import { type Operation, operation } from './script.js';

/**
 * A miss takes a lease, any change of the key destroys it, and a fill needs it. It stands in the key's mark, as
 * `US <holder> US <stamp> US <tags> US <locked until> US <flags>`. The flags are a `+` for each further loader that
 * shares it, and a `?` once somebody waits or may hold a copy that the fill outdates.
 */
const LEASES: string = String.raw`
-- How long a lease outlives its lock, and so how slow a loader can be and still have its value cached.
local BEYOND_LOCK = 900000

local function parseMark(text)
  local pinned, holder, stamp, heldTags, lockedUntil, flags =
    match(text or '', '^([%w_.-]*)\31([%w_-]+)\31([^\31]*)\31([^\31]*)\31(%d+)\31([+?]*)$')
  return pinned or match(text or '', '^[%w_.-]+$') or '', holder, stamp, heldTags, lockedUntil, flags
end

local function nextCall()
  keyAt, argumentAt = keyAt + 2, argumentAt + 1
  return KEYS[keyAt - 1], KEYS[keyAt], ARGV[argumentAt]
end

-- Each call's entry (1) or mark (2), so that one command can serve them all. Nothing if a call has further keys.
local function column(place, calls)
  if lastKey - keyAt ~= 2 * calls then return nil end
  local keys = {}
  for index = 1, calls do keys[index] = KEYS[keyAt + 2 * index - 2 + place] end
  return keys
end

-- Ends one loader's share of a lease. With isLast, it ends the lease for all who share it.
local function endLease(mark, text, isLast)
  local pinned, _, _, _, _, flags = parseMark(text)
  local others, sharing = string.gsub(flags, '%+', '', 1)
  if sharing > 0 and not isLast then
    call('SET', mark, (string.gsub(text, '%d+\31[+?]*$', '0\31' .. others)), 'KEEPTTL')
  elseif pinned ~= '' then
    call('SET', mark, pinned, 'KEEPTTL')
  else
    call('UNLINK', mark)
  end
end
`;

/**
 * Keys: entry, mark, and for a rehydration the key of its cooldown. The run's lifetime is that of the lock.
 * Arguments: `<wait | share | unlocked | rehydrate> <1 if it replaces an entry> <longest cooldown> <tags>`, and if it does, that
 * entry's header or `*` for any. Replies 0 if there is another entry that may be valid.
 * It grants a lease with `<holder> <stamp> <failures>`, and
 * refuses with `{ holder, milliseconds left }`. A rehydration that is cooling down finds the key locked.
 */
export const LEASE: Operation = operation('lease', {
  keyed: true,
  uses: [MARKS, HEADER, LEASES],
  body: String.raw`
  mayGrow()
  local tokens = pinAll(longest)
  local stamp, cacheStamp = stampOf(generations.loaded, tokens), stampOf(generations.loaded, tokens, 1) .. ','
  local granted, lifetime = token .. ' ' .. stamp .. ' 0', string.format('%.0f', longest + BEYOND_LOCK)
  local now = tonumber(now)
  local request, mode, replaces, longestCooldown, ownTags, terms, own

  local function isInTheWay(entry, replaced)
    local header = headerOf(entry)
    local generation, cache, tagTokens, heldTags = match(header or '', '^2' .. string.rep('%d', 13) .. '([^,]*),([^,\31]*)([^\31]*)\31[^\31]*\31[^\31]*\31([^\31]*)')
    if header == replaced or not generation or cache ~= tokens[1] then return false end
    if generation ~= generations.loaded and generation ~= generations.written then return false end
    return heldTags ~= ownTags or tagTokens == sub(stamp, #cacheStamp)
  end

  local function contend(mark, failures, flag)
    local pinned, holder, heldStamp, heldTags, lockedUntil, flags = parseMark(typed(try('GET', mark)))
    -- The marks of other tags are not among this script's keys, so their lease is taken to stand.
    local stands = holder and sub(heldStamp .. ',', 1, #cacheStamp) == cacheStamp and (heldTags ~= ownTags or heldStamp == stamp)
    if stands and (mode == 'wait' or mode == 'rehydrate') and tonumber(lockedUntil) > now then
      if mode == 'wait' and not string.find(flags, '?', 1, true) then call('APPEND', mark, '?') end
      return { holder, math.min(lockedUntil - now, longest) }
    end
    -- Its cache or a tag has been invalidated, and the end of its load must not open this lock.
    if not stands and holder and tonumber(lockedUntil) > now then holder, flag = nil, match(flags, '%?') or flag end
    -- The key has not changed since that lease was granted, so it serves a slow holder and this loader alike.
    local text = pinned .. US .. (holder or token) .. terms .. (holder and flags .. '+' or '') .. flag
    if pinned == '' then
      call('SET', mark, text, 'PX', lifetime)
    else
      call('SET', mark, text, 'KEEPTTL')
      keep(mark, longest)
    end
    return (holder or token) .. ' ' .. stamp .. ' ' .. failures
  end

  -- Usually none of the keys exists, which one call can tell.
  local entries = column(1, calls)
  local mayExist = not entries or call('EXISTS', unpack(entries)) > 0
  for _ = 1, calls do
    local entry, mark, asked = nextCall()
    if asked ~= request then
      request, mode, replaces, longestCooldown, ownTags = match(asked, '^((%a+) (%d) (%d+) (.*))$')
      terms = US .. stamp .. US .. ownTags .. US .. string.format('%.0f', mode == 'unlocked' and 0 or now + longest) .. US
      own = US .. token .. terms
    end
    local replaced = replaces == '1' and nextArgument()
    if mode == 'rehydrate' then
      local cooldown = nextKey()
      local cooling = call('PTTL', cooldown) - longestCooldown
      reply(cooling > 0 and { '', cooling } or contend(mark, tonumber(typed(try('GET', cooldown)) or '') or 0, '?'))
    elseif mayExist and replaced ~= '*' and isInTheWay(entry, replaced or nil) then
      reply(0)
    elseif replaced and kind == 'hash' then
      reply(contend(mark, 0, '?'))
    else
      reply(call('SET', mark, own, 'NX', 'PX', lifetime) and granted or contend(mark, 0, ''))
    end
  end
  `,
});

/** More entries than this are for the process to read. */
const MOST_UNHEARD: number = 64;

/** For an entry whose marks its lease does not vouch for. The process has checked them against all that it has heard. */
const PROOFS: string = String.raw`
-- The records on the run's stream after this position, or nothing if they are too many or cannot be told.
local function recordsAfter(position)
  local parts = { table.concat(records[route.first], '\n') }
  if sub(state[2 + route.first] or '', 1, #position + 1) ~= position .. ' ' then
    local stream = KEYS[firstStream + route.first - 1]
    local entries = typed(try('XREVRANGE', stream, '+', match(position, '^%S+'), 'COUNT', ${MOST_UNHEARD})) or {}
    local oldest = table.remove(entries)
    if not oldest or oldest[1] .. ' ' .. (oldest[2][4] or '') ~= position then return nil end
    for index, entry in ipairs(entries) do parts[1 + index] = entry[2][6] end
  end
  return table.concat(parts, '\n') .. '\n'
end

-- Whether the records invalidate one of the marks KEYS[first] to KEYS[last], which do not include a cache's 'any'.
local function mention(text, first, last)
  for index = first, text == '\n' and 0 or last do
    if string.find(text, 'x' .. sub(KEYS[index], nameStart) .. '\n', 1, true) then return true end
  end
  return false
end

-- Takes the keys and arguments of an entry's sources, and gives them as its header has them.
local pinned = {}
local function pinSources(count)
  local parts = {}
  for index = 1, count do
    local key, mark = nextKey(), nextArgument()
    pinned[key] = pinned[key] or mark .. '\30' .. (match(mark, '^[^:]*:all$') and generations.loaded .. ',' or '') .. pin(key, longest)
    parts[index] = pinned[key]
  end
  return table.concat(parts, '\30')
end
`;

/**
 * Keys: entry, mark. Arguments: `<holder> <stamp>` of the lease, and what `store` takes.
 * Replies 1, or 0 when the key, one of the run's tags or the cache has been invalidated since.
 *
 * If the lease does not vouch for the entry, it is followed by the position up to which the process has heard of changes.
 * Then come the header up to the sources that are to be pinned here, their count, and their marks and keys. If the stream
 * has news of one of the entry's marks, nothing is done, and the reply is the ID to catch up with.
 */
export const FILL: Operation = operation('fill', {
  keyed: true,
  uses: [MARKS, ENTRIES, LEASES, PROOFS],
  body: String.raw`
  mayGrow()
  local stamp = stampOf(generations.loaded, pinAll(longest))
  local spent, lease, own, leased, heard, quiet, unheard = {}
  local marks = column(2, calls)
  local texts, ended = marks and call('MGET', unpack(marks)), {}
  pinned = {}
  for index = 1, calls do
    local entry, mark, asked = nextCall()
    if asked ~= lease then
      lease, own, leased, heard = match(asked, '^((%S+) (%S+) ?(.*))$')
      quiet, unheard = US .. own .. US, heard ~= '' and recordsAfter(heard)
    end
    local start, stands, isBehind = opening .. stamp, leased == stamp, false
    if heard ~= '' then
      local identity, count = nextArgument(), tonumber(nextArgument())
      isBehind = not unheard or mention(unheard, keyAt, keyAt + count) or mention(unheard, firstMark, firstMark) or mention(unheard, firstMark + 2, firstMark + 1 + tags)
      start, stands = start .. identity .. pinSources(count), match(leased, '^[^,]*') == generations.loaded
    end
    local text = not (isBehind or spent[mark]) and (texts and not ended[mark] and texts[index] or typed(try('GET', mark))) or ''
    if stands and sub(text, 1, #quiet) == quiet and sub(text, -1) == US then
      -- The usual case: nobody shares the lease or waits for it, and nothing depends on the key.
      spent[mark], spent[#spent + 1] = true, mark
    elseif not isBehind then
      local _, holder, _, _, _, flags = parseMark(text)
      stands = stands and holder == own
      -- Once the lease has gone, nothing says whether somebody waits for it.
      if holder ~= own or flags ~= '' then announce((stands and 'n' or '-') .. sub(mark, nameStart) .. US .. own) end
      if holder == own then endLease(mark, text, stands) end
      ended[mark] = true
    end
    store(entry, stands and not isBehind and start)
    reply(isBehind and (match(state[2 + route.first] or '', '^%S+') or '0-0') or stands and 1 or 0)
  end
  if #spent > 0 then call('UNLINK', unpack(spent)) end
  `,
});

/**
 * Keys: entry, mark. Arguments: the holder, and `0` if the source has nothing or else `-`.
 * Gives a lease back, and wakes those who wait. Replies 1.
 */
export const RELEASE: Operation = operation('release', {
  keyed: true,
  uses: [MARKS, LEASES],
  body: String.raw`
  local cacheStamp = generations.loaded .. ',' .. (typed(try('GET', KEYS[firstMark])) or '')
  for _ = 1, calls do
    local _, mark, own, outcome = nextKey(), nextKey(), nextArgument(), nextArgument()
    local text = typed(try('GET', mark))
    local _, holder, stamp, _, _, flags = parseMark(text)
    if holder == own then
      -- That there was nothing is old news once the cache has been cleared, and may be once a tag has been.
      if stamp ~= cacheStamp then outcome = '-' end
      if string.find(flags, '?', 1, true) then announce(outcome .. sub(mark, nameStart) .. US .. holder) end
      endLease(mark, text, false)
    else
      announce('-' .. sub(mark, nameStart) .. US .. own)
    end
    reply(1)
  end
  `,
});
