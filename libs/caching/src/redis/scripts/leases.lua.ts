import { ENTRIES, HEADER } from './entries.lua.js';
import { MARKS } from './marks.lua.js';
import { type Operation, operation } from './script.js';

/**
 * A miss takes a lease, any change of the key destroys it, and a fill needs it. It stands in the key's mark, as
 * `US <holder> US <stamp> US <tags> US <locked until> US <flags>`. The flags are a `+` for each further loader that
 * shares it, and a `?` once somebody waits.
 */
const LEASES: string = String.raw`
-- How long a lease outlives its lock, and so how slow a loader can be and still have its value cached.
local BEYOND_LOCK = 900000

local function parseMark(text)
  local pinned, holder, stamp, heldTags, lockedUntil, flags =
    match(text or '', '^([%w_.-]*)\31([%w_-]+)\31([^\31]*)\31([^\31]*)\31(%d+)\31([+?]*)$')
  return pinned or match(text or '', '^[%w_.-]+$') or '', holder, stamp, heldTags, lockedUntil, flags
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
 * Arguments: `<wait | share | rehydrate> <1 if it replaces an entry> <longest cooldown> <tags>`, and if it does, that
 * entry's header or `*` for any. Replies 0 if there is another entry. It grants a lease with `<holder> <stamp> <failures>`, and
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

  local function contend(mark, failures)
    local pinned, holder, heldStamp, heldTags, lockedUntil, flags = parseMark(typed(try('GET', mark)))
    -- The marks of other tags are not among this script's keys, so their lease is taken to stand.
    local stands = holder and sub(heldStamp .. ',', 1, #cacheStamp) == cacheStamp and (heldTags ~= ownTags or heldStamp == stamp)
    if stands and mode ~= 'share' and tonumber(lockedUntil) > now then
      if mode == 'wait' and not string.find(flags, '?', 1, true) then call('APPEND', mark, '?') end
      return { holder, math.min(lockedUntil - now, longest) }
    end
    -- The key has not changed since that lease was granted, so it serves a slow holder and this loader alike.
    local text = pinned .. US .. (holder or token) .. terms .. (holder and flags .. '+' or '')
    if pinned == '' then
      call('SET', mark, text, 'PX', lifetime)
    else
      call('SET', mark, text, 'KEEPTTL')
      keep(mark, longest)
    end
    return (holder or token) .. ' ' .. stamp .. ' ' .. failures
  end

  -- Usually none of the keys exists, which one call can tell.
  local mayExist = calls == 1 or call('EXISTS', unpack(KEYS, keyAt + 1, lastKey)) > 0
  for _ = 1, calls do
    local entry, mark, asked = nextKey(), nextKey(), nextArgument()
    if asked ~= request then
      request, mode, replaces, longestCooldown, ownTags = match(asked, '^((%a+) (%d) (%d+) (.*))$')
      terms = US .. stamp .. US .. ownTags .. US .. string.format('%.0f', now + longest) .. US
      own = US .. token .. terms
    end
    local replaced = replaces == '1' and nextArgument()
    if mode == 'rehydrate' then
      local cooldown = nextKey()
      local cooling = call('PTTL', cooldown) - longestCooldown
      reply(cooling > 0 and { '', cooling } or contend(mark, tonumber(typed(try('GET', cooldown)) or '') or 0))
    elseif mayExist and replaced ~= '*' and call('EXISTS', entry) == 1 and not (replaced and headerOf(entry) == replaced) then
      reply(0)
    else
      reply(call('SET', mark, own, 'NX', 'PX', lifetime) and granted or contend(mark, 0))
    end
  end
  `,
});

/**
 * Keys: entry, mark. Arguments: `<holder> <stamp>` of the lease, and what `store` takes.
 * Replies 1, or 0 when the key, one of the run's tags or the cache has been invalidated since.
 */
export const FILL: Operation = operation('fill', {
  keyed: true,
  uses: [MARKS, ENTRIES, LEASES],
  body: String.raw`
  mayGrow()
  local stamp = stampOf(generations.loaded, pinAll(longest))
  local start, spent = opening .. stamp, {}
  for _ = 1, calls do
    local entry, mark, lease = nextKey(), nextKey(), nextArgument()
    local text = not spent[mark] and typed(try('GET', mark)) or ''
    local holder = match(text, '^[%w_.-]*\31([%w_-]+)\31.*\31%d+\31[+?]*$')
    local stands = holder and lease == holder .. ' ' .. stamp
    local own = match(lease, '^%S+')
    -- A process may still hold a copy of an entry that Redis has evicted, so a fill is announced too.
    -- So is the end of a load whose lease has gone, since nothing says whether somebody waits for it.
    announce((stands and 'n' or '-') .. sub(mark, nameStart) .. US .. own)
    if stands and sub(text, 1, 1) == US then
      spent[mark], spent[#spent + 1] = true, mark
    elseif holder == own then
      endLease(mark, text, stands)
    end
    store(entry, stands and start)
    reply(stands and 1 or 0)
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
