/**
 * The frame of a batch's script. A batch is a list of *runs*, and a run is one operation called some number of times.
 *
 * KEYS: head, guard, scratch, the streams, and then each run's keys.
 * ARGV: `<fence> <serial seen> <token> <server's time> <streams>`, each stream's settings, and then each run's arguments.
 * A run's first argument is `<operation> <calls> <keys> <arguments> <kind> <streams to announce on> <tags> <lifetime>`.
 * The first keys of a cache's run are the cache's marks `all` and `any`, and the marks of the run's tags.
 *
 * Replies with the position of the entry that it added to each stream, and then with a reply for each call. A run that
 * fails gives each of its calls `{ 'error', message }`, and does not disturb the others.
 */
export const DRIVER: { readonly opening: string; readonly closing: string } = {
  opening: String.raw`
local fence, seen, token, now, streams = match(ARGV[1], '^(%S+) (%d+) (%S+) (%d+) (%d+)$')
streams = tonumber(streams)
local firstStream = 4

local presentFence, serial = match(typed(try('GET', guard)) or '', '^(%S+) (%d+)$')
local fields = { 'written', 'loaded' }
for index = 1, streams do fields[2 + index] = match(ARGV[1 + index], '^%S+') end
local state = typed(try('HMGET', head, unpack(fields))) or {}
-- Behind a proxy, Redis can go back in time on a connection that stays open.
local admitted = presentFence == fence and tonumber(serial) >= tonumber(seen) and state[1] and state[2]
if not admitted then return redis.error_reply('FENCED the partition needs a new handshake') end
local generations = { written = state[1], loaded = state[2] }

local function isOutOfMemory(text) return match(text, 'OOM') or match(text, 'Out of memory') end

-- If a full server refuses this write, only removals go on. Redis checks only a script's first write, and so takes it
-- after another. Dragonfly checks each, and then nothing can be announced.
serial = string.format('%.0f', serial + 1)
local full = try('SET', guard, fence .. ' ' .. serial, 'PX', '7200000').err
local refusal
if full then
  if not isOutOfMemory(full) then return redis.error_reply(full) end
  call('UNLINK', scratch)
  refusal = try('SET', guard, fence .. ' ' .. serial, 'PX', '7200000').err
end

local operations, replies, replied, records = {}, {}, streams, {}
local keyAt, argumentAt = firstStream + streams - 1, 1 + streams
-- The run at hand: its cache's kind, the streams that it announces on, where its marks are, and its longest lifetime.
local kind, route, firstMark, lastKey, tags, longest

local function nextKey()
  keyAt = keyAt + 1
  return KEYS[keyAt]
end

local function nextArgument()
  argumentAt = argumentAt + 1
  return ARGV[argumentAt]
end

local function reply(value)
  replied = replied + 1
  replies[replied] = value
end

local function mayGrow()
  if full then error(full, 0) end
end

local function announce(record)
  for index = 1, #route do
    local lines = route[index]
    lines[#lines + 1] = record
  end
end

-- What an entry that is written now starts with: the format, and the time in 13 digits.
local opening = '2' .. now
-- A mark's name is its key without the partition's root, which the head's key has too.
local nameStart = #head - #'@head' + 1
`,
  closing: String.raw`
for index = 1, streams do records[index] = {} end
while argumentAt < #ARGV do
  local name, calls, keys, arguments, targets
  name, calls, keys, arguments, kind, targets, tags, longest =
    match(nextArgument(), '^(%a+) (%d+) (%d+) (%d+) (%a*) ([%d,]*) (%d+) (%d+)$')
  local lastArgument, firstReply = argumentAt + arguments, replied + 1
  lastKey = keyAt + keys
  calls, tags, longest = tonumber(calls), tonumber(tags), longest == '0' and FOR_EVER or tonumber(longest)
  route, firstMark = {}, keyAt + 1
  for index in string.gmatch(targets, '%d+') do route[#route + 1] = records[tonumber(index)] end
  route.first = tonumber(match(targets, '^%d+') or 0)
  if kind ~= '' then keyAt = keyAt + 2 + tags end
  local ok, failure = pcall(operations[name], calls)
  keyAt, argumentAt, replied = lastKey, lastArgument, firstReply + calls - 1
  if not ok then
    failure = { 'error', type(failure) == 'table' and failure.err or tostring(failure) }
    for index = firstReply, replied do replies[index] = failure end
  end
end
local unannounced
for index = 1, streams do
  local lines, stream, settings = records[index], KEYS[firstStream + index - 1], ARGV[1 + index]
  local ok, result = not refusal, refusal
  if ok and #lines > 0 then
    ok, result = pcall(append, stream, settings, state[2 + index], token .. ':' .. serial, table.concat(lines, '\n'))
  end
  replies[index] = ok and result or 0
  if not ok and #lines > 0 then
    unannounced = type(result) == 'table' and result.err or result
    -- A gap takes no memory, and tells readers of invalidations to drop their copies.
    local field, ring, channel = match(settings, '^(%S+) 2 %d+ %d+ %d+ (%a*) (.*)$')
    if field and isOutOfMemory(unannounced) then
      call('UNLINK', stream)
      call('HDEL', head, field)
      if ring ~= '' then try(ring, channel, '') end
    end
  end
end
if unannounced then error(unannounced, 0) end
return replies
`,
};
