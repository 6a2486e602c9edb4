import { STREAM_FORMAT } from '../position.js';

/** Adds an entry to the partition's stream and rings its doorbell. */
export const STREAM: string = String.raw`
local stream, HOUR = KEYS[2], 3600000
local LARGE_ENTRY = 65536

local function streamSettings()
  return string.match(ARGV[3], '^(%d+)\31(%d+)\31(%a*)\31(.*)$')
end

-- A lifetime of '0' is unbounded.
local function expire(key, lifetime)
  if lifetime == '0' then call('PERSIST', key) else call('PEXPIRE', key, lifetime) end
end

-- The head holds the stamps, so it has to outlive every entry.
local function keepHead(lifetime)
  local left = call('PTTL', head)
  if left < 0 or left >= lifetime then return end
  if lifetime == math.huge then call('PERSIST', head) else call('PEXPIRE', head, lifetime + HOUR) end
end

-- Returns the new entry's position, and its ID.
local function append(data)
  local maxLength, lifetime, ring, channel = streamSettings()
  local entry = { '*', 'format', '${STREAM_FORMAT}', 'from', token, 'data', data }
  local id = typed(try('XADD', stream, 'NOMKSTREAM', 'MAXLEN', '~', maxLength, unpack(entry)))
  if not id then
    call('UNLINK', stream)
    id = call('XADD', stream, unpack(entry))
    call('HSET', head, 'born', id)
  end
  local previous, position = call('HGET', head, 'last'), id .. ' ' .. token
  call('HSET', head, 'last', position)
  -- Every poll reads the newest entry again, and a subscriber's buffer is small: a large entry gets an empty successor.
  if #data > LARGE_ENTRY then return append('') end
  expire(stream, lifetime)
  -- The ring carries the entry and its predecessor, so a reader that is in step needs no read. It may be refused.
  if ring ~= '' then
    try(ring, channel, '${STREAM_FORMAT}\n' .. (previous or '') .. '\n' .. position .. '\n' .. data)
  end
  return position, id
end
`;
