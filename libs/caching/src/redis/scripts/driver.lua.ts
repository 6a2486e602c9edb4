/**
 * Starts every script.
 *
 * KEYS: the partition's head, its stream, and a key that never exists. All other keys are in the same slot.
 * ARGV: a fence, the batch's token, the stream's settings, and then the script's own.
 */
export const PRELUDE: string = String.raw`
local call, sub, US = redis.call, string.sub, '\31'
local head, token = KEYS[1], ARGV[2]
local base = sub(head, 1, -5)

-- Takes the result of redis.pcall. A key of the wrong type counts as missing.
local function typed(result)
  if type(result) ~= 'table' or not result.err then return result end
  if string.find(result.err, 'WRONGTYPE', 1, true) then return false end
  error(result)
end
`;

/**
 * Ends the batch script: checks the fence, and runs each call as `operation(first, last)` on its span of ARGV.
 *
 * Replies with the position of the stream entry that it added, or 0, and then each call's reply. A call that fails
 * replies with a string, and does not disturb the others.
 */
export const DRIVER: string = String.raw`
local replies, size, at, caches = { 0 }, 1, 4, {}
while at <= #ARGV do
  local name, scope, arity = ARGV[at], ARGV[at + 1], tonumber(ARGV[at + 2])
  cache = caches[scope]
  if not cache then
    local cacheName, kind, role, version = string.match(scope, '^(.-)\31(.-)\31(.-)\31(.*)$')
    local state = typed(redis.pcall('HMGET', head, 'fence', 'stamp:' .. cacheName, 'tagged:' .. cacheName))
    if not state or state[1] ~= ARGV[1] then return redis.error_reply('FENCED the partition must be joined anew') end
    local prefix = base .. cacheName .. ':'
    cache = {
      name = cacheName, kind = kind, version = version, prefix = prefix, entries = prefix .. role,
      stamp = state[2], tagged = state[3], plain = state[2] and state[2] .. '\31\31\31' .. version .. US,
    }
    caches[scope] = cache
  end
  local operation, wide, calls = operations[name], name == 'read' or name == 'lease', tonumber(ARGV[at + 3])
  at = at + 4
  for _ = 1, calls do
    local ok, first, second, third = pcall(operation, at, at + arity - 1)
    if not ok then first = type(first) == 'table' and first.err or tostring(first) end
    replies[size + 1] = first
    size = size + 1
    if wide then
      replies[size + 1], replies[size + 2] = second or 0, third or 0
      size = size + 2
    end
    at = at + arity
  end
end
if finish then replies[1] = finish() end
return replies
`;
