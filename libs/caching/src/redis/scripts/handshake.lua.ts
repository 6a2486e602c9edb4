import { LATER } from './prelude.lua.js';
import { type Script, script } from './script.js';

/** A message that only tries the doorbell. */
export const PROBE: string = 'probe';

/** The head lists this many of the registry's latest additions. A process that has missed more reads it all. */
const LISTED_ADDITIONS: number = 64;

/** What a process knows of a partition, and needs from it. */
export interface HandshakeRequest {
  readonly token: string;
  readonly partitions: string;
  /** The fence and serial that this process knows, and whether a batch that it gave up on carries that fence. */
  readonly fence: string;
  readonly serial: number;
  readonly revoke: boolean;
  /** The server's `run_id` now and at the last handshake. Empty where it is unknown. */
  readonly server: string;
  readonly formerServer: string;
  readonly isFirst: boolean;
  readonly reconnected: boolean;
  /** It only invalidates, and serves nothing. */
  readonly isVisitor: boolean;
  /** How many additions to the registry it has read. Without this it gets the whole head, and tries the doorbells. */
  readonly additions: number | undefined;
  /** An empty kind leaves the registry's as it is. */
  readonly uses: readonly { cache: string; topic: string; kind: string }[];
  /** With the positions, as `<id> <from>`, that Redis must still have. */
  readonly streams: readonly { settings: string; witnesses: string[] }[];
}

export type HandshakeReply =
  | [partitions: string]
  | [
      now: string,
      guard: string,
      beacon: string,
      head: string[],
      newest: string[],
      rings: (number | string)[],
      rolledBack: 0 | 1,
      newUses: number,
    ];

/**
 * Creates what a partition lacks, registers the process's caches, shuts out late batches and undoes a rollback.
 *
 * KEYS: head, guard, scratch, beacon, and the streams of the request.
 * ARGV: a `HandshakeRequest` as JSON.
 */
export const HANDSHAKE: Script = script(
  LATER,
  String.raw`
local request, beacon, firstStream = cjson.decode(ARGV[1]), KEYS[4], 5
local token, isVisitor = request.token, request.isVisitor

-- A replica refuses this. A full server takes it, and then lets the rest of the script write.
call('UNLINK', scratch)
-- An ID tells the server's clock, also where TIME is refused.
local now = call('XADD', scratch, '*', 'now', '')
call('UNLINK', scratch)

-- Each field of the head is read when it is first wanted, which is before this script changes it.
local state = setmetatable({}, { __index = function(known, field)
  known[field] = typed(try('HGET', head, field))
  return known[field]
end })
local function isToken(text) return match(text or '', '^[%w_-]+$') end
local isNew = not (isToken(state.written) and isToken(state.loaded) and match(state.partitions or '', '^%d+$'))
if isNew then
  state = {}
  call('UNLINK', head)
  call('HSET', head, 'partitions', request.partitions)
elseif state.partitions ~= request.partitions then
  return { state.partitions }
end
local fence, serial = match(typed(try('GET', guard)) or '', '^([%w_-]+) (%d+)$')

local function newestUpTo(stream, id)
  local entry = (typed(try('XREVRANGE', stream, id, '-', 'COUNT', 1)) or {})[1]
  return entry and entry[1] .. ' ' .. (entry[2][4] or '')
end

local serverIsKnown = request.server ~= ''
local mayHaveMoved = not request.isFirst and request.reconnected and (not serverIsKnown or request.server ~= request.formerServer)

local function wasLost(stream, field, witness)
  local id = match(witness, '^%S+')
  -- A reset that is later than the entry has dealt with this incident already.
  if later(state.reset, id) then return false end
  local found = newestUpTo(stream, id)
  if found then return found ~= witness end
  -- Trimming explains a stream that starts later, but not one that is gone or new on another server.
  return mayHaveMoved and (not newestUpTo(stream, '+') or later(state['born:' .. field], id))
end

-- How many processes listen, or why a ring would be refused.
local function probe(settings)
  local ring, channel = match(settings, '^%S+ %d %d+ %d+ %d+ (%a*) (.*)$')
  local listeners = ring ~= '' and not request.additions and try(ring, channel, '${PROBE}') or 0
  return type(listeners) == 'table' and listeners.err or listeners
end

local rings = {}
local rolledBack = fence == request.fence and tonumber(serial) < request.serial
-- Only a process that ran beside the data's earlier server can tell that nothing was lost since.
local vouchedFor = serverIsKnown and (state.server == request.server or state.server == request.formerServer)
  or not serverIsKnown and not request.isFirst
for index, stream in ipairs(request.streams) do
  local key, field = KEYS[firstStream + index - 1], match(stream.settings, '^%S+')
  for _, witness in ipairs(stream.witnesses) do rolledBack = rolledBack or wasLost(key, field, witness) end
  rings[index] = probe(stream.settings)
  vouchedFor = vouchedFor or not serverIsKnown and type(rings[index]) == 'number' and rings[index] > 0
end
rolledBack = rolledBack and not isNew

-- A visitor leaves the question to the next process that serves entries.
local newGeneration = isNew or rolledBack or not (vouchedFor or isVisitor)
if newGeneration then call('HSET', head, 'loaded', token .. 'L') end
if isNew or rolledBack then call('HSET', head, 'written', token) end
for _, field in ipairs(rolledBack and call('HKEYS', head) or {}) do
  if sub(field, 1, 6) == 'cache:' then call('HSET', head, 'sweep:' .. sub(field, 7), token) end
end

local formerlyAdded = tonumber(match(state.added or '', '^%d+$') or 0)
local newUses, added = 0, formerlyAdded
for _, use in ipairs(request.uses) do
  local name = use.cache .. ':' .. use.topic
  local created = call('HSET', head, 'use:' .. name, match(now, '^%d+'))
  local kind, home = match(state['cache:' .. use.cache] or '', '^(%a*) (%S+)$')
  local isOtherKind = not home or use.kind ~= '' and use.kind ~= kind
  if isOtherKind then call('HSET', head, 'cache:' .. use.cache, use.kind .. ' ' .. (home or use.topic)) end
  if isOtherKind or created == 1 then
    newUses, added = newUses + created, added + 1
    call('HSET', head, 'added', added, 'added:' .. added % ${LISTED_ADDITIONS}, name)
  end
end

-- A new fence sends the other processes here before their next call, and a new beacon does at their next poll.
local isNews = newGeneration or added > formerlyAdded
local isOtherServer = state.server ~= request.server or not serverIsKnown and request.reconnected
if isNews or isOtherServer and not isVisitor or not fence or request.revoke and fence == request.fence then fence = token end
serial = serial or '0'
call('SET', guard, fence .. ' ' .. serial, 'PX', 2 * HOUR)
if not isVisitor then call('HSET', head, 'server', request.server) end
local signal = not newGeneration and isToken(match(newestUpTo(beacon, '+') or '', ' (.*)'))
if not signal then
  signal = token
  call('UNLINK', beacon)
  call('XADD', beacon, '*', 'format', '', 'from', signal)
end
call('PEXPIRE', beacon, 2 * HOUR)
keep(head, 2 * HOUR, isNew and 0)

-- A reader needs an entry to stand on, and a ring has to name the newest as its predecessor.
local newest, reset = {}, now
for index, stream in ipairs(request.streams) do
  local key, field, format = KEYS[firstStream + index - 1], match(stream.settings, '^(%S+) (%d)')
  newest[index] = newestUpTo(key, '+')
  local data = rolledBack and format == '2' and 'r' or ''
  if isNew or rolledBack or not newest[index] or newest[index] ~= match(state[field] or '', '^%S+ %S+') then
    newest[index] = match(append(key, stream.settings, state[field], token .. ':' .. serial, data), '^[^\n]*')
    if later(newest[index], reset) then reset = match(newest[index], '^%S+') end
  end
end
if isNew or rolledBack then call('HSET', head, 'reset', reset) end

local function fieldsSince(additions)
  local wanted, fields = { 'written', 'loaded' }, {}
  if additions <= added and added - additions <= ${LISTED_ADDITIONS} then
    fields = { 'added', tostring(added) }
    for index = additions + 1, added do
      local name = call('HGET', head, 'added:' .. index % ${LISTED_ADDITIONS}) or ''
      table.insert(wanted, 'use:' .. name)
      table.insert(wanted, 'cache:' .. match(name, '^[^:]*'))
    end
  end
  for index, text in ipairs(call('HMGET', head, unpack(wanted))) do
    if text then fields[#fields + 1], fields[#fields + 2] = wanted[index], text end
  end
  return fields
end
local fields = request.additions and fieldsSince(request.additions) or call('HGETALL', head)
return { now, fence .. ' ' .. serial, signal, fields, newest, rings, rolledBack and 1 or 0, newUses }
`,
);
