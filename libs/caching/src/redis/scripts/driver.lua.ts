/**
 * Starts every script.
 *
 * KEYS: the partition's head, its stream, and a key that never exists. All other keys are in the same slot.
 * ARGV: a fence, the batch's token, the stream's settings, and then the script's own.
 */
export const PRELUDE: string = String.raw`
local ARGV, type, call, try, sub, US = ARGV, type, redis.call, redis.pcall, string.sub, '\31'
local head, token = KEYS[1], ARGV[2]
local base = sub(head, 1, -5)

-- Takes the result of try. A key of the wrong type counts as missing.
-- Errors are raised as text, since Redis 6.2 loses the message of a table.
local function typed(result)
  if type(result) ~= 'table' or not result.err then return result end
  if string.find(result.err, 'WRONGTYPE', 1, true) then return false end
  error(result.err, 0)
end

-- Compares stream IDs. Anything else is neither earlier nor later.
local function later(id, than)
  local time, sequence = string.match(id or '', '^(%d+)-(%d+)')
  local otherTime, otherSequence = string.match(than or '', '^(%d+)-(%d+)')
  if not (time and otherTime) then return false end
  if time == otherTime then return tonumber(sequence) > tonumber(otherSequence) end
  return tonumber(time) > tonumber(otherTime)
end
`;

/**
 * Ends the batch script: checks the fence and the witness, whose ID is ARGV[4], and runs each call as
 * `operation(first, last)` on its span of ARGV.
 *
 * Replies with the position of the stream entry that it added, or 0, and then each call's reply: two items for a read,
 * and one otherwise. A call that fails replies with a string, and does not disturb the others.
 */
export const DRIVER: string = String.raw`
local replies, size, at, count, caches, pcall = { 0, nil, nil }, 1, 5, #ARGV, {}, pcall
while at <= count do
  local name, arity, calls = ARGV[at], tonumber(ARGV[at + 2]), tonumber(ARGV[at + 3])
  local cacheName, kind, role, version
  cacheName, kind, role, version, request = string.match(ARGV[at + 1], '^([^\31]*)\31(%a+)\31([^\31]*)\31([^\31]*)(.*)')
  cache = caches[cacheName]
  if not cache then
    local state = typed(try('HMGET', head, 'fence', 'stamp:' .. cacheName, 'tagged:' .. cacheName, 'last'))
    -- Behind a proxy, Redis can go back in time on a connection that stays open.
    -- That is checked only before the first call, since a batch that is turned away is sent again.
    if not state or state[1] ~= ARGV[1] or (size == 1 and later(ARGV[4], state[4])) then
      return redis.error_reply('FENCED the partition must be joined anew')
    end
    local prefix = base .. cacheName .. ':'
    cache = {
      name = cacheName, kind = kind, version = version, prefix = prefix, entries = prefix .. role,
      stamp = state[2], tagged = state[3], plain = state[2] and state[2] .. '\31\31\31' .. version .. US,
    }
    caches[cacheName] = cache
  end
  local wide = name == 'read' or name == 'lease'
  if extend and not (wide and kind == 'value') then extend() end
  local operation = operations[name]
  at = at + 4
  for _ = 1, calls do
    local ok, first, second = pcall(operation, at, at + arity - 1)
    if not ok then first = type(first) == 'table' and first.err or tostring(first) end
    size = size + 1
    replies[size] = first
    if wide then
      size = size + 1
      replies[size] = second or 0
    end
    at = at + arity
  end
end
if finish then replies[1] = finish() end
-- A demoted master answers reads, from data that no join has vouched for. Only a write shows that it is a replica.
-- This comes last, since a full server lets a script go on writing after its first write.
if replies[1] == 0 then
  local refusal = try('UNLINK', KEYS[3])
  if type(refusal) == 'table' and string.find(refusal.err, 'READONLY', 1, true) then return refusal end
end
return replies
`;
