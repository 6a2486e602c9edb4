/**
 * Writes and removes entries, and announces the batch's changes as one stream entry. A script has no rollback, so each
 * operation first makes sure that it may write, and announces before it changes anything.
 */
export const WRITING: string = String.raw`
local records, announced, touchedTags, longest, serial = {}, nil, {}, 0, 0
local probed, full, clock, lastLifetime, storeHash

local function announce(record)
  if announced ~= cache then
    announced = cache
    records[#records + 1] = '@' .. cache.name
  end
  records[#records + 1] = record
end

-- A full server checks only a script's first write. So that one is a probe, and only removals go on after a refusal.
local function mayShrink()
  if probed then return end
  local result = try('HSETNX', head, 'fence', '')
  if type(result) == 'table' then
    if not string.find(result.err, 'OOM', 1, true) then error(result.err, 0) end
    full = result.err
    call('UNLINK', KEYS[3])
  end
  probed = true
end

local function mayGrow()
  if not probed then mayShrink() end
  if full then error(full, 0) end
end

local function now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end

local function unique()
  serial = serial + 1
  return token .. '.' .. serial
end

-- The stamp starts with the version of the entry format.
local function stampFor(lifetime)
  if lifetime ~= lastLifetime then
    lastLifetime, longest = lifetime, math.max(longest, lifetime == '0' and math.huge or tonumber(lifetime))
  end
  if not cache.stamp then
    local stamp = '1' .. unique()
    call('HSET', head, 'stamp:' .. cache.name, stamp)
    cache.stamp, cache.plain = stamp, stamp .. '\31\31\31' .. cache.version .. US
  end
  return cache.stamp
end

-- A tag is a sorted set of the entries and leases that carry it, scored by when they expire.
local function enlist(tags, member, lifetime)
  if tags == '' then return end
  if not cache.tagged then cache.tagged = call('HSET', head, 'tagged:' .. cache.name, '1') end
  local score = lifetime == '0' and '+inf' or now() + lifetime + 1000
  for tag in string.gmatch(tags, '[^\30]+') do
    local key = cache.prefix .. 'tag:' .. tag
    if not typed(try('ZADD', key, score, member)) then
      call('UNLINK', key)
      call('ZADD', key, score, member)
    end
    touchedTags[key] = (touchedTags[key] or 0) + 1
  end
end

local function delist(text, member)
  local _, _, tags = parse(text)
  for tag in string.gmatch(tags or '', '[^\30]+') do
    local key = cache.prefix .. 'tag:' .. tag
    if typed(try('ZREM', key, member)) == 1 then touchedTags[key] = touchedTags[key] or 0 end
  end
end

-- Drops more expired members than were added, and lets the set live as long as its last.
local function tidy(key, added)
  local expired = math.min(call('ZCOUNT', key, '-inf', now()), added + 16)
  if expired > 0 then call('ZREMRANGEBYRANK', key, 0, expired - 1) end
  local score = call('ZRANGE', key, -1, -1, 'WITHSCORES')[2]
  if score == 'inf' then call('PERSIST', key) elseif score then call('PEXPIREAT', key, tonumber(score)) end
end

-- Every change starts here: it is announced, and no load that began before it can fill.
local function supersede(id)
  announce('k' .. id)
  call('UNLINK', cache.prefix .. 'lease:' .. id)
end

-- Enough of an entry to parse its header, without copying a large value.
local function headerOf(key)
  if cache.kind ~= 'value' then return typed(try('HGET', key, US)) or '' end
  local start = typed(try('GETRANGE', key, 0, 1023)) or ''
  return (#start < 1024 or parse(start)) and start or call('GET', key)
end

local function erase(key, id)
  if cache.tagged then delist(headerOf(key), id) end
  call('UNLINK', key)
end

local function setValue(key, text, lifetime)
  if lifetime == '0' then call('SET', key, text) else call('SET', key, text, 'PX', lifetime) end
end

-- From ARGV[first]: the lifetime, the entry without its stamp, and the fields of a hash.
local function store(id, first, last)
  local key, lifetime = cache.entries .. id, ARGV[first]
  local entry = ARGV[first + 1]
  local text = stampFor(lifetime) .. entry
  if cache.tagged then erase(key, id) end
  if cache.kind == 'value' then setValue(key, text, lifetime) else storeHash(key, text, lifetime, first + 2, last) end
  if sub(entry, 1, 3) ~= '\31\31\31' then enlist((select(3, parse(text))), id, lifetime) end
end

-- put(id, lifetime, entry, ...fields) -> 1
function operations.put(first, last)
  mayGrow()
  supersede(ARGV[first])
  store(ARGV[first], first + 1, last)
  return 1
end

-- drop(id) -> 1
function operations.drop(first)
  mayShrink()
  local id = ARGV[first]
  supersede(id)
  erase(cache.entries .. id, id)
  return 1
end

-- refresh(id, lifetime, grace, life) -> 1, or 0 when there is no entry
function operations.refresh(first)
  mayShrink()
  local id, lifetime = ARGV[first], ARGV[first + 1]
  local key = cache.entries .. id
  local text, _, expired = lookup(key, id)
  if not text or expired then return 0 end
  announce('k' .. id)
  if cache.kind ~= 'set' then
    local _, _, tags, version, _, payload = parse(text)
    if not payload then return 0 end
    text = table.concat({ stampFor(lifetime), ARGV[first + 2], tags, version, ARGV[first + 3], sub(text, payload) }, US)
    if cache.kind == 'value' then setValue(key, text, lifetime) else call('HSET', key, US, text) end
    enlist(tags, id, lifetime)
  end
  expire(key, lifetime)
  return 1
end

-- announce(record) -> 1. Tells the other processes, and changes nothing.
function operations.announce(first)
  mayShrink()
  announce(ARGV[first])
  return 1
end

-- publish(event) -> 1
function operations.publish(first)
  mayGrow()
  records[#records + 1] = 'e' .. ARGV[first]
  return 1
end

function finish()
  local position = #records > 0 and append(table.concat(records, '\n')) or 0
  if longest > 0 then keepHead(longest) end
  for key, added in pairs(touchedTags) do tidy(key, added) end
  return position
end
`;
