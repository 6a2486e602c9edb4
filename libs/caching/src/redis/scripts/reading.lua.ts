import { ReadStatus } from './operations.js';

/**
 * Reads entries. A value's key, and the header field of a hash, hold
 * `<stamp> US <grace> US <tags> US <version> US <life> US <payload>`.
 *
 * An entry stands while its stamp is the cache's and each of its tags lists it. So `clear` and `invalidateTag` take one
 * step each, and bookkeeping that Redis has evicted can only cause a miss.
 */
export const READING: string = String.raw`
local operations, cache, request, extend, finish, readCollection, takeLease = {}
local MISSING, LATER = ${ReadStatus.MISSING}, ${ReadStatus.LATER}
-- Once the reply has this many bytes, further reads are put off, so that no script holds Redis for long.
local budget = 4194304

local function parse(text)
  return string.match(text, '^([^\31]*)\31(%d*)\31([^\31]*)\31([^\31]*)\31([^\31]*)\31()')
end

local function stands(stamp, tags, member)
  if stamp ~= cache.stamp then return false end
  if tags == '' then return true end
  for tag in string.gmatch(tags, '[^\30]+') do
    budget = budget - 1000
    if not typed(try('ZSCORE', cache.prefix .. 'tag:' .. tag, member)) then return false end
  end
  return true
end

-- The header of an entry that stands, its PTTL, and whether only its grace is left.
local function lookup(key, id)
  local kind, plain, text = cache.kind, cache.plain
  if kind == 'set' then return (typed(try('SCARD', key)) or 0) > 0 and '', call('PTTL', key), false end
  if kind == 'value' then text = try('GET', key) else text = try('HGET', key, US) end
  if not text or not plain or (type(text) ~= 'string' and not typed(text)) then return false end
  if sub(text, 1, #plain) == plain then return text, call('PTTL', key), false end
  local stamp, grace, tags, version = parse(text)
  if version ~= cache.version or not stands(stamp, tags, id) then return false end
  local ttl = call('PTTL', key)
  return text, ttl, ttl >= 0 and ttl <= (tonumber(grace) or -1)
end

local function read(first, last)
  if budget < 0 then return LATER end
  local id = ARGV[first]
  local key = cache.entries .. id
  local text, ttl, expired = lookup(key, id)
  if not text then return MISSING end
  budget = budget - #text
  if cache.kind ~= 'value' then text = readCollection(key, text, first + 1, last) end
  return ttl, text, expired
end

-- read(id, ...what a collection wants) -> PTTL | MISSING | LATER, the entry
operations.read = read

-- lease(id) -> what read replies on a hit, or else what takeLease does
function operations.lease(first)
  local ttl, entry, expired = read(first, first)
  if expired then ttl, entry = MISSING, 0 end
  if ttl == LATER or (ttl ~= MISSING and sub(request, 2, 5) == 'miss') then return ttl, entry end
  if extend then extend() end
  return takeLease(ARGV[first], ttl, entry)
end
`;
