/**
 * Invalidates in bulk, gives the memory back, and looks after the stream. Work that is left is marked in the head, as
 * `sweep:<cache>` or `trash:<cache>`, so that any process can finish what one that died had begun.
 */
export const UPKEEP: string = String.raw`
local function collect(id)
  local key = cache.entries .. id
  local stamp, _, tags = parse(headerOf(key))
  if not stands(stamp, tags, id) then erase(key, id) end
end

local function collectFrom(list, count)
  local popped = call('ZPOPMIN', list, count)
  for index = 1, #popped, 2 do
    if sub(popped[index], 1, 1) ~= '\1' then collect(popped[index]) end
  end
  return call('EXISTS', list) == 1
end

-- clear() -> 1
function operations.clear()
  mayShrink()
  announce('c')
  if call('HDEL', head, 'stamp:' .. cache.name) == 1 then call('HSET', head, 'sweep:' .. cache.name, unique()) end
  cache.stamp, cache.plain = false, false
  return 1
end

-- invalidateTag(tag) -> 1 when entries are left for emptyTrash, else 0
function operations.invalidateTag(first)
  mayShrink()
  announce('t' .. ARGV[first])
  local key = cache.prefix .. 'tag:' .. ARGV[first]
  if (typed(try('ZCARD', key)) or 0) == 0 then return 0 end
  local trash = cache.prefix .. 'trash'
  local list = trash .. ':' .. unique()
  call('RENAME', key, list)
  if not collectFrom(list, 16) then return 0 end
  call('ZADD', trash, call('ZRANGE', list, -1, -1, 'WITHSCORES')[2], list)
  touchedTags[trash] = 1
  call('HSET', head, 'trash:' .. cache.name, '1')
  return 1
end

-- emptyTrash() -> 1 while there is more
function operations.emptyTrash()
  mayShrink()
  local trash = cache.prefix .. 'trash'
  local list = call('ZRANGE', trash, 0, 0)[1]
  if not list then
    call('HDEL', head, 'trash:' .. cache.name)
    return 0
  end
  if not collectFrom(list, 250) then call('ZREM', trash, list) end
  return 1
end

-- sweep(id) -> 1. Erases the entry unless it stands.
function operations.sweep(first)
  mayShrink()
  collect(ARGV[first])
  return 1
end

-- sweepMark([mark]) -> { the mark }, or {} when no sweep is due. Given the present mark, it removes it.
function operations.sweepMark(first, last)
  local field = 'sweep:' .. cache.name
  local mark = call('HGET', head, field)
  if mark and first <= last and mark == ARGV[first] then
    call('HDEL', head, field)
    return {}
  end
  return { mark or nil }
end

local function groups()
  local positions = {}
  for _, fields in ipairs(call('EXISTS', stream) == 1 and call('XINFO', 'GROUPS', stream) or {}) do
    local group = {}
    for index = 1, #fields, 2 do group[fields[index]] = fields[index + 1] end
    positions[group.name] = group['last-delivered-id']
  end
  return positions
end

-- upkeep(an ID that is known to be old) -> the names of the caches that have work marked
function operations.upkeep(first)
  mayShrink()
  local _, lifetime = streamSettings()
  expire(stream, lifetime)
  keepHead(HOUR)
  if lifetime ~= '0' then
    local cutoff = string.format('%.0f-0', math.max(now() - lifetime, 0))
    if later(ARGV[first], cutoff) then cutoff = ARGV[first] end
    -- The newest of the old entries stays, since a reader that is keeping up may still stand on it.
    local kept = (typed(try('XREVRANGE', stream, cutoff, '-', 'COUNT', 1)) or {})[1]
    if kept then
      call('XTRIM', stream, 'MINID', kept[1])
      for name, position in pairs(groups()) do
        if later(kept[1], position) then call('XGROUP', 'DESTROY', stream, name) end
      end
    end
  end
  local marked = {}
  for _, field in ipairs(call('HKEYS', head)) do
    marked[#marked + 1] = string.match(field, '^sweep:(.*)') or string.match(field, '^trash:(.*)')
  end
  return marked
end

-- findBookmark(group, ID for a new group) -> { its ID, 1 when it is new }
function operations.findBookmark(first)
  local position = groups()[ARGV[first]]
  if position then return { position, 0 } end
  operations.moveBookmark(first)
  return { ARGV[first + 1], 1 }
end

-- moveBookmark(group, ID) -> 1
function operations.moveBookmark(first)
  mayShrink()
  if call('EXISTS', stream) == 0 then append('') end
  local result = try('XGROUP', 'SETID', stream, ARGV[first], ARGV[first + 1])
  if result.err then call('XGROUP', 'CREATE', stream, ARGV[first], ARGV[first + 1]) end
  return 1
end
`;
