import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { startRedis } from '../rig/redis.js';
import { decodeRequest, encodeRequest, FrameSplitter } from '../rig/resp.js';
import { virtual } from './virtual-process.js';

/** Starts every script. It gives stream IDs and lifetimes the simulator's clock, which comes as a last argument. */
const CLOCK = `
local clock, real = table.remove(ARGV), redis
local function at(lifetime) return string.format('%.0f', clock + lifetime) end
local function timed(run)
  return function(name, ...)
    if name == 'PEXPIRE' then
      local key, lifetime = ...
      return run('PEXPIREAT', key, at(lifetime), select(3, ...))
    elseif name == 'PTTL' then
      local time = run('PEXPIRETIME', ...)
      return time < 0 and time or math.max(time - clock, 0)
    elseif name == 'SET' or name == 'XADD' then
      local words = { ... }
      for index = 2, #words do
        if name == 'XADD' and words[index] == '*' then words[index] = clock .. '-*' break end
        if index > 2 and words[index] == 'PX' then words[index], words[index + 1] = 'PXAT', at(words[index + 1]) end
      end
      return run(name, unpack(words))
    elseif name == 'SMEMBERS' or name == 'KEYS' then
      local found = run(name, ...)
      table.sort(found)
      return found
    end
    return run(name, ...)
  end
end
local redis = setmetatable({ call = timed(real.call), pcall = timed(real.pcall) }, { __index = real })
`;
const ANY_COMMAND = 'return redis.pcall(unpack(ARGV))';

const EXPIRE = `
for _, key in ipairs(real.call('KEYS', '*')) do
  if redis.call('PTTL', key) == 0 then real.call('DEL', key) end
end`;
const EXPIRY_INTERVAL = 250;

const STREAMS = `
local streams, times = {}, {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local newest = not key:find(':absent$') and real.pcall('XREVRANGE', key, '+', '-', 'COUNT', 1)[1]
  if newest then streams[#streams + 1], times[key] = key, tonumber(newest[1]:match('%d+')) end
end
table.sort(streams, function(one, other) return times[one] > times[other] end)
return streams`;

export interface Ring {
  readonly channel: string;
  readonly frame: Buffer;
}

/**
 * A real Redis that answers the same on every run. One connection carries the requests of all apps, and hears all rings.
 * Its clock is the simulator's, and what it would list in a random order is sorted.
 */
export class VirtualRedis {
  onRing: (ring: Ring) => void = () => {};
  private readonly awaited: ((reply: Buffer) => void)[] = [];
  /** The digest of each script as Redis has it, by its source and by the digest that the library knows. */
  private readonly digests = new Map<string, string>();
  private readonly constants = new Map<string, Promise<Buffer>>();
  private expiredAt = 0;
  private unsent = '';

  private constructor(private readonly socket: Socket) {
    const splitter = new FrameSplitter();
    socket.on('data', (chunk: Buffer) => {
      for (const frame of splitter.push(chunk)) {
        const [kind, channel] = frame[0] === '>'.charCodeAt(0) ? decodeRequest(frame.subarray(0, 200)) : [];
        if (kind?.endsWith('message')) this.onRing({ channel: channel!, frame });
        else this.awaited.shift()!(frame);
      }
    });
  }

  static async start(): Promise<VirtualRedis> {
    // Small hashes keep the order of their fields.
    const server = await startRedis({ args: ['--hash-max-ziplist-value', '65536'] });
    if (server.majorVersion < 7) throw new Error('The simulator needs Redis 7 or later.');
    const socket = connect(server.port, server.host).setNoDelay().unref();
    await once(socket, 'connect');
    const redis = new VirtualRedis(socket.on('error', () => {}));
    await redis.run(['HELLO', '3']);
    return redis;
  }

  async reset(): Promise<void> {
    this.expiredAt = 0;
    await this.send(['FLUSHALL']);
  }

  async keys(pattern = '*'): Promise<string[]> {
    return decodeRequest(await this.evaluate(ANY_COMMAND, ['0', 'KEYS', pattern]));
  }

  /** Those that hold changes, the last one written first. */
  async streams(): Promise<string[]> {
    return decodeRequest(await this.evaluate(STREAMS, ['0']));
  }

  run(words: readonly string[]): Promise<Buffer> {
    if (virtual.elapsed >= this.expiredAt + EXPIRY_INTERVAL) {
      this.expiredAt = virtual.elapsed;
      void this.evaluate(EXPIRE, ['0']);
    }
    const name = words[0]!.toUpperCase();
    switch (name) {
      case 'EVAL':
        return this.evaluate(words[1]!, words.slice(2));
      case 'EVALSHA':
        return this.send([name, this.digests.get(words[1]!)!, ...words.slice(2), String(virtual.now)]);
      case 'PTTL':
      case 'SMEMBERS':
        return this.evaluate(ANY_COMMAND, ['0', name, words[1]!]);

      case 'HELLO':
      case 'CLIENT':
      case 'SUBSCRIBE':
      case 'SSUBSCRIBE': {
        const text = words.join(' ');
        if (!this.constants.has(text)) this.constants.set(text, this.send(words));
        return this.constants.get(text)!;
      }
      default:
        return this.send(words);
    }
  }

  private evaluate(source: string, words: readonly string[]): Promise<Buffer> {
    let digest = this.digests.get(source);
    if (!digest) {
      digest = digestOf(CLOCK + source);
      this.digests.set(source, digest).set(digestOf(source), digest);
      void this.send(['SCRIPT', 'LOAD', CLOCK + source]);
    }
    return this.send(['EVALSHA', digest, ...words, String(virtual.now)]);
  }

  private send(words: readonly string[]): Promise<Buffer> {
    if (this.unsent === '') {
      queueMicrotask(() => {
        this.socket.write(this.unsent, 'latin1');
        this.unsent = '';
      });
    }
    this.unsent += encodeRequest(words);
    return new Promise((resolve) => this.awaited.push(resolve));
  }
}

function digestOf(script: string): string {
  return createHash('sha1').update(script, 'latin1').digest('hex');
}
