/**
 * Joins a partition: creates its head and stream, replaces a revoked fence, and undoes a rollback.
 *
 * ARGV: the fence to revoke, a token, the stream's settings, the partition count, whether this is another server than
 * last time, and an ID and origin for the entry that a reader found missing and for the witness, where there is one.
 * Replies `{ fence, newest position, rolled back }`, or `{ count }` when Redis has another partition count.
 */
export const JOIN: string = String.raw`
local revoked, partitions, serverChanged = ARGV[1], ARGV[4], ARGV[5] == '1'

-- A replica refuses this. A full server takes it, and then lets the rest of the script write.
call('UNLINK', KEYS[3])

local function newestUpTo(id)
  local entry = (typed(try('XREVRANGE', stream, id, '-', 'COUNT', 1)) or {})[1]
  return entry and entry[1] .. ' ' .. (entry[2][4] or '')
end

local state = typed(try('HMGET', head, 'fence', 'partitions', 'born', 'reset', 'last')) or {}
if not (string.find(state[1] or '', '^[%w_-]+$') and string.find(state[2] or '', '^%d+$')) then state = {} end
local fence, born, reset, last = state[1], state[3], state[4], state[5]
if state[2] and state[2] ~= partitions then return { state[2] } end
local newest, isNew, rolledBack = newestUpTo('+'), not fence, false

local function wasLost(id, from)
  -- A reset that is later than the entry has dealt with this incident already.
  if isNew or later(reset, id) then return false end
  local found = newestUpTo(id)
  if found then return found ~= id .. ' ' .. from end
  -- Trimming explains a stream that starts later, but not one that is gone or new on another server.
  return serverChanged and (not newest or later(born, id))
end
for at = 6, #ARGV, 2 do rolledBack = rolledBack or wasLost(ARGV[at], ARGV[at + 1]) end

if isNew then
  call('UNLINK', head)
  call('HSET', head, 'partitions', partitions)
  call('PEXPIRE', head, 2 * HOUR)
end
if isNew or fence == revoked then
  fence = token
  call('HSET', head, 'fence', fence)
end
if rolledBack then
  for _, field in ipairs(call('HKEYS', head)) do
    if sub(field, 1, 6) == 'stamp:' then
      call('HDEL', head, field)
      call('HSET', head, 'sweep:' .. sub(field, 7), token)
    end
  end
end
-- Batches hold their witness against the head, so it has to name the stream's newest entry.
if isNew or rolledBack or newest ~= last then
  local id
  newest, id = append(rolledBack and 'r' or '')
  if isNew or rolledBack then call('HSET', head, 'reset', id) end
end
return { fence, newest, rolledBack and 1 or 0 }
`;
