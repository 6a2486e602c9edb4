import { MOST_TAGS } from '../../values/keys.js';
import { Shape } from './operations.js';

/**
 * Hashes and sets. A hash keeps its header in the field US and its metadata in the field RS. The header's payload is
 * `w` for a whole hash, `p` for one that a merge made from nothing, and `n` for a loader's null. A set holds only its
 * members. No call has more than a thousand fields or members.
 */
export const COLLECTIONS: string = String.raw`
local WHOLE, PART, LARGE = ${Shape.WHOLE}, ${Shape.PART}, ${Shape.LARGE}
local MOST_IN_SCRIPT, SMALL, SMALL_BYTES, MOST_TAGS = 256, 64, 65536, ${MOST_TAGS}

local function isSmall(key, count)
  if count > SMALL then return false end
  if cache.kind == 'set' then return true end
  local bytes = 0
  budget = budget - 1000 * count
  for _, field in ipairs(call('HKEYS', key)) do bytes = bytes + call('HSTRLEN', key, field) end
  return bytes <= SMALL_BYTES
end

local function readPart(key, first, last)
  local found, isSet = {}, cache.kind == 'set'
  if first > last then return found end
  for index, value in ipairs(call(isSet and 'SMISMEMBER' or 'HMGET', key, unpack(ARGV, first, last))) do
    if value and value ~= 0 then
      found[#found + 1] = ARGV[first + index - 1]
      if not isSet then found[#found + 1] = value end
    end
  end
  return found
end

-- With no arguments, the whole key is wanted. Otherwise (whole if small, ...fields or members).
-- Returns { WHOLE | PART | LARGE, header, count, items }. The caller fetches a LARGE key with a plain command.
function readCollection(key, header, first, last)
  local isSet = cache.kind == 'set'
  local count, shape, items = call(isSet and 'SCARD' or 'HLEN', key), WHOLE, {}
  if first <= last and not (ARGV[first] == '1' and isSmall(key, count)) then
    shape, items = PART, readPart(key, first + 1, last)
  elseif count > MOST_IN_SCRIPT then
    shape = LARGE
  else
    items = call(isSet and 'SMEMBERS' or 'HGETALL', key)
  end
  for _, item in ipairs(items) do budget = budget - #item - 200 end
  return { shape, header, count, items }
end

-- stage(name, ...fields) -> 1. A large hash is built aside and then renamed, so that no reader sees half of it.
function operations.stage(first, last)
  mayGrow()
  local key = cache.prefix .. 'stage:' .. ARGV[first]
  call('HSET', key, unpack(ARGV, first + 1, last))
  call('PEXPIRE', key, 60000)
  return 1
end

-- From ARGV[first]: the name and size of what was staged, and the remaining fields.
function storeHash(key, header, lifetime, first, last)
  call('UNLINK', key)
  if ARGV[first] ~= '' then
    local staged = cache.prefix .. 'stage:' .. ARGV[first]
    if call('HLEN', staged) ~= tonumber(ARGV[first + 1]) then error('a part of a large hash was lost', 0) end
    call('RENAME', staged, key)
  end
  call('HSET', key, US, header, unpack(ARGV, first + 2, last))
  expire(key, lifetime)
end

-- The tags and payload of a hash that can be changed in place.
local function changeable(key, id)
  local header, _, expired = lookup(key, id)
  if not header or expired then return end
  local _, _, tags, _, _, payload = parse(header)
  if payload and sub(header, payload) ~= 'n' then return tags, sub(header, payload) end
end

-- Starts a change in place. Whatever else is there is erased, since another version may still be reading it.
local function amend(key, id, exists)
  supersede(id)
  if not exists then erase(key, id) end
end

-- merge(id, lifetime, grace, tags, life, ...fields) -> 1, or 0 when the hash would have too many tags
function operations.merge(first, last)
  mayGrow()
  local id, lifetime = ARGV[first], ARGV[first + 1]
  local key = cache.entries .. id
  local heldTags, payload = changeable(key, id)
  local seen, union = {}, {}
  for tag in string.gmatch((heldTags or '') .. '\30' .. ARGV[first + 3], '[^\30]+') do
    if not seen[tag] then seen[tag], union[#union + 1] = true, tag end
  end
  if #union > MOST_TAGS then return 0 end
  amend(key, id, payload)
  local tags = table.concat(union, '\30')
  local header = { stampFor(lifetime), ARGV[first + 2], tags, cache.version, ARGV[first + 4], payload or 'p' }
  call('HSET', key, US, table.concat(header, US), unpack(ARGV, first + 5, last))
  expire(key, lifetime)
  enlist(tags, id, lifetime)
  return 1
end

-- removeFields(id, ...fields) -> 1
function operations.removeFields(first, last)
  mayShrink()
  local id = ARGV[first]
  local key = cache.entries .. id
  amend(key, id, changeable(key, id))
  call('HDEL', key, unpack(ARGV, first + 1, last))
  return 1
end

-- setMetadata(id, metadata) -> 1, or 0 when there is no entry
function operations.setMetadata(first)
  mayGrow()
  local id = ARGV[first]
  local key = cache.entries .. id
  local exists = changeable(key, id)
  amend(key, id, exists)
  if not exists then return 0 end
  call('HSET', key, '\30', ARGV[first + 1])
  return 1
end

-- add(id, lifetime, ...members) -> how many are new
function operations.add(first, last)
  mayGrow()
  local key = cache.entries .. ARGV[first]
  announce('k' .. ARGV[first])
  if not typed(try('SCARD', key)) then call('UNLINK', key) end
  local added = call('SADD', key, unpack(ARGV, first + 2, last))
  expire(key, ARGV[first + 1])
  return added
end

-- removeMembers(id, ...members) -> how many were there
function operations.removeMembers(first, last)
  mayShrink()
  announce('k' .. ARGV[first])
  return typed(try('SREM', cache.entries .. ARGV[first], unpack(ARGV, first + 1, last))) or 0
end

-- pop(id, count) -> the members. Polling an empty set announces nothing.
function operations.pop(first)
  mayShrink()
  local members = typed(try('SPOP', cache.entries .. ARGV[first], ARGV[first + 1])) or {}
  if #members > 0 then announce('k' .. ARGV[first]) end
  return members
end
`;
