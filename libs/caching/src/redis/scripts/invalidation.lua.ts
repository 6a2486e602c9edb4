/** After a rollback every process wants to sweep. One does, and another takes over when it is silent for this long. */
export const SWEEP_LOCK: number = 2000;

/**
 * Invalidates in bulk, and gives the memory back. Work that is left is marked in the head, as `sweep:<cache>` or
 * `trash:<cache>`, so that any process can finish what one that died had begun.
 */
export const INVALIDATION: string = String.raw`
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

-- beginSweep() -> { the mark } | 1 while another process is sweeping | 0 when no sweep is due
function operations.beginSweep()
  local mark = call('HGET', head, 'sweep:' .. cache.name)
  if not mark then return 0 end
  mayShrink()
  return call('SET', cache.prefix .. 'sweeping:' .. mark, '', 'NX', 'PX', ${SWEEP_LOCK}) and { mark } or 1
end

-- reportSweep(mark, whether it is complete) -> a number
function operations.reportSweep(first)
  local mark, field = ARGV[first], 'sweep:' .. cache.name
  local lock = cache.prefix .. 'sweeping:' .. mark
  if ARGV[first + 1] ~= '1' then return call('PEXPIRE', lock, ${SWEEP_LOCK}) end
  if call('HGET', head, field) == mark then call('HDEL', head, field) end
  return call('UNLINK', lock)
end
`;
