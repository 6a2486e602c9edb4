import { type Operation, operation } from './script.js';

/** Every handshake reads the head, so past this many bytes a note names whole caches. */
const LONGEST_NOTE: number = 4096;

/** Starts the field of the head that holds an owner's note. */
export const NOTE: string = 'intent:';

/**
 * A partition's hash of intents has, for each owner, the time until which it counts as alive. Each owner has a set with
 * the names of its marks. Both last as long as the head, and so as any entry.
 *
 * Redis may evict either, so the head has a *note* too: that time and those names, a line each. If the head goes, every
 * entry is invalid anyway.
 *
 * Keys: the hash, and the owner's set. Arguments: the owner, how long it counts as alive, and a name or nothing.
 * Replies 1 if the set and the note were there before, and else 0.
 */
export const INTEND: Operation = operation('intend', {
  body: String.raw`
  for _ = 1, calls do
    local owners, names = nextKey(), nextKey()
    local owner, aliveUntil, name = nextArgument(), string.format('%.0f', now + nextArgument()), nextArgument()
    local existed, note = call('EXISTS', names), call('HGET', head, '${NOTE}' .. owner)
    local noted = match(note or '', '\n.*') or '\n'
    -- A set that exists is taken to be complete.
    if existed == 0 then
      for earlier in string.gmatch(noted, '[^\n]+') do call('SADD', names, earlier) end
    end
    if name ~= '' then
      call('SADD', names, name)
      local line = (#noted + #name > ${LONGEST_NOTE} and match(name, '^[^:]*') .. ':all' or name) .. '\n'
      if not string.find(noted, '\n' .. line, 1, true) then noted = noted .. line end
    end
    call('HSET', head, '${NOTE}' .. owner, aliveUntil .. noted)
    if call('HSET', owners, owner, aliveUntil) == 1 or existed == 0 or name == '' then
      local left = call('PTTL', head)
      for _, key in ipairs({ owners, names }) do keep(key, left < 0 and FOR_EVER or left, 0) end
    end
    reply(note and existed or 0)
  end
  announce('i')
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
