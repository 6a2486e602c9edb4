/**
 * Fences loads, and lets one process load at a time.
 *
 * A miss takes a lease, any change destroys it, and a fill needs it. A lease has the header of an entry, so `clear` and
 * tags void it in the same way. Its token stands where an entry has its version, and its payload has a `+` for each
 * further loader that shares it and a `?` once somebody waits. It is also the lock, until its PTTL has fallen to FENCE.
 */
export const LEASES: string = String.raw`
local FENCE = 900000

local function leaseOf(id)
  local key = cache.prefix .. 'lease:' .. id
  local text = typed(redis.pcall('GET', key))
  if not text then return key end
  local stamp, _, tags, holder, _, marks = parse(text)
  if not stamp then return key end
  return key, text, holder, stands(stamp, tags, '\1' .. id), sub(text, marks), tags
end

local function wake(id, holder, marks, outcome)
  if string.find(marks, '?', 1, true) then announce('w' .. outcome .. holder .. US .. id) end
end

local function endLease(key, text, id)
  if cache.tagged then delist(text, '\1' .. id) end
  call('UNLINK', key)
end

-- The lease's token, or { the holder's token, milliseconds left of its lock }.
local function acquire(id, mode, lock, tags)
  mayGrow()
  local key, text, holder, standing, marks, heldTags = leaseOf(id)
  local lifetime = FENCE + lock
  if standing then
    local locked = call('PTTL', key) - FENCE
    if locked > 0 and mode ~= 'share' then
      if mode == 'wait' and not string.find(marks, '?', 1, true) then call('APPEND', key, '?') end
      return { holder, locked }
    end
  end
  local stamp = stampFor(lifetime)
  if standing and heldTags == tags then
    -- Nothing has changed since this fence was set, so it serves a slow holder and this loader alike.
    call('SET', key, text .. '+', 'PX', lifetime)
  else
    if text then wake(id, holder, marks, '-') end
    holder = token
    call('SET', key, stamp .. '\31\31' .. tags .. US .. holder .. '\31\31', 'PX', lifetime)
  end
  enlist(tags, '\1' .. id, lifetime)
  return holder
end

-- lease(id, terms) -> what read replies, and then what acquire does, or 0 on a hit.
-- The terms are <reason> US <mode> US <lock's lifetime> US <longest cooldown> US <tags>. Reason 'miss' leases only on a
-- miss, and the others in any case. A rehydration that is cooling down gets { '', milliseconds left }, and one that may
-- go on has its count of failures added to the token.
function operations.lease(first)
  local id, terms = ARGV[first], ARGV[first + 1]
  local ttl, entry, expired = operations.read(first, first)
  if ttl == LATER then return LATER end
  if expired then ttl, entry = MISSING, 0 end
  if ttl ~= MISSING and sub(terms, 1, 4) == 'miss' then return ttl, entry end
  local reason, mode, lock, memory, tags = string.match(terms, '^(%a+)\31(%a+)\31(%d+)\31(%d+)\31(.*)$')
  if reason ~= 'rehydrate' then return ttl, entry, acquire(id, mode, lock, tags) end
  local cooldown = cache.prefix .. 'cooldown:' .. id
  local failures = tonumber(typed(redis.pcall('GET', cooldown)) or '') or 0
  local left = call('PTTL', cooldown) - memory
  if left > 0 then return ttl, entry, { '', left } end
  local lease = acquire(id, mode, lock, tags)
  return ttl, entry, type(lease) == 'string' and lease .. US .. failures or lease
end

-- fill(id, token, replaces an entry, lifetime, entry, ...fields) -> 1, or 0 when the lease is gone
function operations.fill(first, last)
  mayGrow()
  local id = ARGV[first]
  local key, text, holder, standing, marks = leaseOf(id)
  if holder ~= ARGV[first + 1] then return 0 end
  wake(id, holder, marks, '-')
  endLease(key, text, id)
  if not standing then return 0 end
  -- Only then can another process hold a copy. So an ordinary fill adds nothing to the stream.
  if ARGV[first + 2] == '1' then
    announce('k' .. id)
    call('UNLINK', cache.prefix .. 'cooldown:' .. id)
  end
  store(id, first + 3, last)
  return 1
end

-- release(id, token, the source has nothing, [failures, lifetime of that count]) -> 1
function operations.release(first, last)
  mayShrink()
  local id = ARGV[first]
  local key, text, holder, standing, marks = leaseOf(id)
  if holder ~= ARGV[first + 1] then return 1 end
  wake(id, holder, marks, standing and ARGV[first + 2] == '1' and '0' or '-')
  local others, sharing = string.gsub(marks, '%+', '', 1)
  if standing and sharing > 0 then
    call('SET', key, sub(text, 1, #text - #marks) .. others, 'PX', FENCE)
  else
    endLease(key, text, id)
  end
  if last > first + 2 and not full then
    call('SET', cache.prefix .. 'cooldown:' .. id, ARGV[first + 3], 'PX', ARGV[first + 4])
  end
  return 1
end
`;
