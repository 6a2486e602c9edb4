import { ReadStatus } from './operations.js';

/** How long a lease outlives its lock, and so how slow a loader can be and still have its value cached. */
export const LEASE_BEYOND_LOCK: number = 15 * 60_000;

/**
 * Fences loads, and lets one process load at a time.
 *
 * A miss takes a lease, any change destroys it, and a fill needs it. A lease has the header of an entry, so `clear` and
 * tags void it in the same way. Its token stands where an entry has its version, and its payload has a `+` for each
 * further loader that shares it and a `?` once somebody waits. It is also the lock, until its PTTL has fallen to BEYOND_LOCK.
 */
export const LEASES: string = String.raw`
local BEYOND_LOCK = ${LEASE_BEYOND_LOCK}
local LEASED, DETAILED = ${ReadStatus.LEASED}, ${ReadStatus.DETAILED}
local parsedRequest, reason, mode, lifetime, memory, tags

-- The calls of a run mostly have the same lease, so its text is built once.
local builtStamp, builtTags, builtHolder, built
local function leaseText(stamp, heldTags, holder)
  if stamp ~= builtStamp or heldTags ~= builtTags or holder ~= builtHolder then
    builtStamp, builtTags, builtHolder = stamp, heldTags, holder
    built = stamp .. '\31\31' .. heldTags .. US .. holder .. '\31\31'
  end
  return built
end

local function parseRequest()
  parsedRequest = request
  reason, mode, lifetime, memory, tags = string.match(request, '^\31(%a+)\31(%a+)\31(%d+)\31(%d+)\31(.*)$')
end

-- A lease's text, token, whether it stands, its marks and its tags.
local function leaseAt(key, id, expected)
  local text = typed(try('GET', key))
  if not text then return end
  if expected and cache.stamp and text == leaseText(cache.stamp, '', expected) then
    return text, expected, true, '', ''
  end
  local stamp, _, heldTags, holder, _, marks = parse(text)
  if stamp then return text, holder, stands(stamp, heldTags, '\1' .. id), sub(text, marks), heldTags end
end

local function wake(id, holder, marks, outcome)
  if string.find(marks, '?', 1, true) then announce('w' .. outcome .. holder .. US .. id) end
end

local function endLease(key, text, id)
  if cache.tagged then delist(text, '\1' .. id) end
  call('UNLINK', key)
end

-- Returns the token, or what acquire does when the key is locked.
local function contend(key, id, own)
  local text, holder, standing, marks, heldTags = leaseAt(key, id)
  local locked = standing and mode ~= 'share' and call('PTTL', key) - BEYOND_LOCK or 0
  if locked > 0 then
    if mode == 'wait' and not string.find(marks, '?', 1, true) then call('APPEND', key, '?') end
    return { holder, locked }
  end
  if standing and heldTags == tags then
    -- Nothing has changed since this lease was granted, so it serves a slow holder and this loader alike.
    call('SET', key, text .. '+', 'PX', lifetime)
    return holder
  end
  if text then wake(id, holder, marks, '-') end
  call('SET', key, own, 'PX', lifetime)
  return token
end

-- The lease's token, or { the holder's token, milliseconds left of its lock }.
local function acquire(id)
  mayGrow()
  local key, own = cache.prefix .. 'lease:' .. id, leaseText(stampFor(lifetime), tags, token)
  local lease = call('SET', key, own, 'NX', 'PX', lifetime) and token or contend(key, id, own)
  if tags ~= '' and type(lease) == 'string' then enlist(tags, '\1' .. id, lifetime) end
  return lease
end

-- Returns LEASED, the token | DETAILED, { PTTL, entry, what acquire gives, failures }
-- The request is the reason, the mode, the lease's lifetime, the longest cooldown and the tags. The reason 'miss' leases
-- only on a miss, and the others in any case. A rehydration that is cooling down finds the key locked.
function takeLease(id, ttl, entry)
  if request ~= parsedRequest then parseRequest() end
  local failures, cooling = 0, 0
  if reason == 'rehydrate' then
    local cooldown = cache.prefix .. 'cooldown:' .. id
    failures, cooling = tonumber(typed(try('GET', cooldown)) or '') or 0, call('PTTL', cooldown) - memory
  end
  local lease = cooling > 0 and { '', cooling } or acquire(id)
  if ttl == MISSING and failures == 0 and type(lease) == 'string' then return LEASED, lease end
  return DETAILED, { ttl, entry or 0, lease, failures }
end

-- fill(id, token, lifetime, entry, ...fields) -> 1, or 0 when the lease is gone
-- No process holds a copy of what was missing, so this announces nothing.
function operations.fill(first, last)
  mayGrow()
  local id = ARGV[first]
  local key = cache.prefix .. 'lease:' .. id
  local text, holder, standing, marks = leaseAt(key, id, ARGV[first + 1])
  if holder ~= ARGV[first + 1] then return 0 end
  if marks ~= '' then wake(id, holder, marks, '-') end
  endLease(key, text, id)
  if not standing then return 0 end
  store(id, first + 2, last)
  return 1
end

-- refill(...) is a fill that replaces an entry.
function operations.refill(first, last)
  if operations.fill(first, last) == 0 then return 0 end
  announce('k' .. ARGV[first])
  call('UNLINK', cache.prefix .. 'cooldown:' .. ARGV[first])
  return 1
end

-- release(id, token, the source has nothing, [failures, lifetime of that count]) -> 1
function operations.release(first, last)
  mayShrink()
  local id = ARGV[first]
  local key = cache.prefix .. 'lease:' .. id
  local text, holder, standing, marks = leaseAt(key, id)
  if holder ~= ARGV[first + 1] then return 1 end
  wake(id, holder, marks, standing and ARGV[first + 2] == '1' and '0' or '-')
  local others, sharing = string.gsub(marks, '%+', '', 1)
  if standing and sharing > 0 then
    call('SET', key, sub(text, 1, #text - #marks) .. others, 'PX', BEYOND_LOCK)
  else
    endLease(key, text, id)
  end
  if last > first + 2 and not full then
    call('SET', cache.prefix .. 'cooldown:' .. id, ARGV[first + 3], 'PX', ARGV[first + 4])
  end
  return 1
end
`;
