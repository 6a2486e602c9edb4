import { type Operation, operation } from './script.js';

/** Starts the field of the head that holds an owner's note. */
export const NOTE: string = 'intent:';

/**
 * A partition's hash of intents has, for each owner, the time until which it counts as alive. Each owner has a set with
 * the names of its marks. Both last as long as the head, and so as any entry.
 *
 * Redis may evict either, so the head has a *note* too: that time and those names, a line each. If the head goes, every
 * entry is invalid anyway.
 *
 * Keys: the hash, and the owner's set. Arguments: the owner, how long it counts as alive, a name or nothing, and a line
 * for the note or nothing. Replies 0 if it has found the set or the note missing, and else 1.
 */
export const INTEND: Operation = operation('intend', {
  body: String.raw`
  for _ = 1, calls do
    local owners, names = nextKey(), nextKey()
    local owner, aliveFor, name, line = nextArgument(), nextArgument(), nextArgument(), nextArgument()
    local existed, note = call('EXISTS', names), true
    if name ~= '' then call('SADD', names, name) end
    local renews = name == '' or existed == 0
    if renews or line ~= '' then
      note = call('HGET', head, '${NOTE}' .. owner)
      local aliveUntil, noted = match(note or '', '^(%d+)(\n.*)')
      noted, renews = noted or '\n', renews or not noted
      -- A set that exists is taken to be complete.
      if existed == 0 then
        for earlier in string.gmatch(noted, '[^\n]+') do call('SADD', names, earlier) end
      end
      if renews then
        aliveUntil = string.format('%.0f', now + aliveFor)
        call('HSET', owners, owner, aliveUntil)
        local left = call('PTTL', head)
        for _, key in ipairs({ owners, names }) do keep(key, left < 0 and FOR_EVER or left, 0) end
      end
      -- Another cache may have other listeners.
      if renews or not string.find(noted, '\n' .. match(line, '^[^:]*:'), 1, true) then announce('i') end
      if line ~= '' and not string.find(noted, '\n' .. line .. '\n', 1, true) then noted = noted .. line .. '\n' end
      call('HSET', head, '${NOTE}' .. owner, aliveUntil .. noted)
    end
    reply(note and existed or 0)
  end
  `,
});

/** Keys: the hash, and the owner's set. Arguments: the owner, and the time that it must still have, or nothing. Replies 1. */
export const FORGET_INTENT: Operation = operation('forgetIntent', {
  body: String.raw`
  for _ = 1, calls do
    local owners, names, owner, expected = nextKey(), nextKey(), nextArgument(), nextArgument()
    local note = '${NOTE}' .. owner
    if expected == '' or expected == match(call('HGET', owners, owner) or call('HGET', head, note) or '', '^[^\n]*') then
      call('HDEL', owners, owner)
      call('HDEL', head, note)
      call('UNLINK', names)
    end
    reply(1)
  end
  `,
});
