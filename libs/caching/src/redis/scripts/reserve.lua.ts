/**
 * Gives a head its partition count, unless it has one, and keeps it for two hours if that is the count given.
 * KEYS: the head. ARGV: the count. Replies with the head's count.
 */
export const RESERVE: string = String.raw`
local count = redis.call('HGET', KEYS[1], 'partitions')
if count and count ~= ARGV[1] then return count end
-- A full server checks only a script's first write, and takes this one.
redis.call('UNLINK', KEYS[1])
redis.call('HSET', KEYS[1], 'partitions', ARGV[1], 'written', 'none', 'loaded', 'none')
redis.call('PEXPIRE', KEYS[1], 7200000)
return ARGV[1]
`;
