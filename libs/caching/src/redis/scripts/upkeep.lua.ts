/** Looks after a partition's stream and its consumer groups. */
export const UPKEEP: string = String.raw`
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
