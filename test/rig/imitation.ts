import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { createServer as createTlsServer, type TLSSocket } from 'node:tls';
import { onCleanup } from './cleanup.js';
import { HOST, reservePort } from './ports.js';
import { createCertificate, type RedisServer } from './redis.js';
import { decodeRequest, encodeRequest, FrameSplitter } from './resp.js';
import { scratchFolder } from './scratch.js';

/** The ways in which a hosted service differs from Redis. They may be changed while it runs. */
export interface Differences {
  /** TLS alone, with a certificate for `localhost` and no address. A client that does not send that name is dropped. */
  routesByName?: boolean;
  /** It says that it is a cluster of one node, which it announces by its address. */
  virtualCluster?: boolean;
  /** Finds a key's hash tag. A command's keys must share one, and each tag has a script cache of its own. */
  hashTag?: RegExp;
  mostArguments?: number;
  mostRequestBytes?: number;
  refusedInScripts?: readonly string[];
  declaredKeysOnly?: boolean;
  outOfMemoryText?: string;
  /** It is full. Unlike Redis, it checks that at each of a script's writes, and refuses all but this many. */
  roomForWrites?: number;
  hidesRunId?: boolean;
  /** What `INFO` calls it, with `hidesRunId`. */
  mode?: 'standalone' | 'cluster';
  /** A refusal for a command, in place of its reply. */
  refuse?: (command: readonly string[]) => string | undefined;
}

const NAME = 'localhost';
const KEYLESS = /^(AUTH|CLIENT|CLUSTER|HELLO|INFO|PING|PUBLISH|SCAN|SELECT|SUBSCRIBE)$/;

/** Stands between a script and `redis`. Its arguments are formatted in, so that the script keeps its own. */
const guardOf = ({
  refusedInScripts = [],
  declaredKeysOnly,
  outOfMemoryText = '',
  roomForWrites,
}: Differences): string => `
local room, growing = ${roomForWrites ?? 'math.huge'}, { SET = 1, HSET = 1, SADD = 1, XADD = 1, XGROUP = 1 }
local real, declared, refused = redis, {}, ' ${refusedInScripts.join(' ')} '
for _, key in ipairs(KEYS) do declared[key] = true end
local function try(name, ...)
  if string.find(refused, ' ' .. name .. ' ', 1, true) then return { err = 'ERR This Redis command is not allowed from script' } end
  for _, argument in ipairs(${!!declaredKeysOnly} and not string.find(name, 'PUBLISH') and keysOf(name, { ... }) or {}) do
    if not declared[argument] then return { err = 'ERR script tried accessing undeclared key, key: ' .. argument } end
  end
  room = room - (growing[name] or 0)
  if growing[name] and room < 0 then return { err = '${outOfMemoryText}' } end
  local result = real.pcall(name, ...)
  local isFull = type(result) == 'table' and string.find(result.err or '', 'OOM', 1, true)
  return isFull and '${outOfMemoryText}' ~= '' and { err = '${outOfMemoryText}' } or result
end
local function call(...)
  local result = try(...)
  if type(result) == 'table' and result.err then error(result.err, 0) end
  return result
end
local redis = setmetatable({ call = call, pcall = try }, { __index = real })
`;

const KEYS_IN_LUA = `
local function keysOf(name, args)
  if name == 'MGET' or name == 'UNLINK' or name == 'EXISTS' or name == 'RENAME' then return args end
  return { args[(name == 'XINFO' or name == 'XGROUP') and 2 or 1] }
end
`;

/** With `shards`, the backend is one of a cluster's masters. Each is announced by its address, with a port of its own. */
export async function startImitation(
  backend: RedisServer,
  differences: Differences,
  shards: readonly RedisServer[] = [],
): Promise<Imitation> {
  const folder = await scratchFolder();
  const cert = differences.routesByName ? await createCertificate(folder, `DNS:${NAME}`) : undefined;
  const key = cert && (await readFile(join(folder, 'key.pem'), 'utf8'));
  const refusals: string[] = [];
  const start = async (server: RedisServer): Promise<Imitation> => {
    const imitation = new Imitation(server, differences, await reservePort(), cert, refusals);
    await imitation.listen(key);
    return imitation;
  };
  const [endpoint, nodes] = [await start(backend), await Promise.all(shards.map(start))];
  if (shards.length === 0) return endpoint;
  const ranges = (await backend.client.call('CLUSTER', 'SLOTS')) as [number, number, [string, number]][];
  const portBefore = (port: number): number => nodes[shards.findIndex((shard) => shard.port === port)]!.port;
  for (const node of [endpoint, ...nodes])
    node.slots = ranges.map(([first, last, [, port]]) => [first, last, portBefore(port)]);
  return endpoint;
}

/**
 * A loopback proxy that makes a real Redis behave as a hosted service is documented to. It rewrites requests alone: for
 * an answer of its own it sends a command that gives that answer, so replies stay in order.
 */
export class Imitation {
  readonly url: string;
  /** Its answer to `CLUSTER SLOTS`. */
  slots: [first: number, last: number, port: number][] | undefined;
  /** The password of each login. */
  readonly logins: string[] = [];
  /** The name of each command. */
  readonly commands: Set<string> = new Set();
  /** By hash tag, and then by digest. */
  readonly scripts: Map<string, Map<string, string>> = new Map();
  accepted: number = 0;
  /** The password that each open connection last sent. */
  private readonly clients: Map<Socket, string | undefined> = new Map();

  constructor(
    private readonly backend: RedisServer,
    readonly differences: Differences,
    readonly port: number,
    readonly ca: string | undefined,
    /** What the service has refused, but for forgotten scripts. */
    readonly refusals: string[],
  ) {
    this.url = ca ? `rediss://${NAME}:${port}` : `redis://${HOST}:${port}`;
  }

  async listen(key: string | undefined): Promise<void> {
    const accept = (client: Socket): void => this.accept(client);
    const server = key ? createTlsServer({ key, cert: this.ca }, accept) : createServer(accept);
    await once(server.listen(this.port, HOST), 'listening');
    onCleanup(() => {
      for (const client of this.clients.keys()) client.destroy();
      server.close();
    });
  }

  /** Drops the connections whose last login was with this password. */
  expire(password: string): void {
    for (const [client, last] of this.clients) if (last === password) client.destroy();
  }

  private accept(client: Socket): void {
    client.setNoDelay().on('error', () => {});
    if (this.ca && (client as TLSSocket).servername !== NAME) return void client.destroy();
    this.accepted++;
    this.clients.set(client, undefined);
    const server = connect({ host: HOST, port: this.backend.port, noDelay: true }).on('error', () => {});
    const frames = new FrameSplitter();
    client.on('data', (chunk: Buffer) => {
      const requests = frames.push(chunk).map((frame) => this.translate(client, decodeRequest(frame), frame.length));
      server.write(requests.map(encodeRequest).join(''), 'latin1');
    });
    server.pipe(client).on('close', () => server.destroy());
    server.on('close', () => client.end());
    client.on('close', () => this.clients.delete(client));
  }

  private translate(client: Socket, [first = '', ...args]: string[], bytes: number): string[] {
    const name = first.toUpperCase();
    const { virtualCluster, hidesRunId, hashTag } = this.differences;
    this.commands.add(name);
    const tags = new Set(hashTag ? keysOf(name, args).map((key) => hashTag.exec(key)?.[1] ?? key) : ['']);
    const refusal = this.refusalOf(name, args, bytes, tags);
    if (refusal) {
      this.refusals.push(refusal);
      return answerWithError(refusal);
    }
    if (name === 'AUTH' || (name === 'HELLO' && args.length > 1)) {
      this.clients.set(client, args.at(-1));
      this.logins.push(args.at(-1)!);
    }
    if (name === 'INFO' && hidesRunId) {
      const { mode = virtualCluster ? 'cluster' : 'standalone' } = this.differences;
      return ['ECHO', `redis_version:${this.backend.majorVersion}.2.0\r\nredis_mode:${mode}\r\n`];
    }
    const slots = virtualCluster ? [[0, 16_383, this.port]] : this.slots;
    if (name === 'CLUSTER' && slots)
      return ['EVAL', `return {${slots.map(([from, to, port]) => `{${from},${to},{'${HOST}',${port}}}`).join()}}`, '0'];
    return name.startsWith('EVAL') ? this.runScript(name, args, [...tags].join()) : [first, ...args];
  }

  private refusalOf(name: string, args: string[], bytes: number, tags: ReadonlySet<string>): string | undefined {
    const { mostArguments = Infinity, mostRequestBytes = Infinity, refuse } = this.differences;
    if (1 + args.length > mostArguments) return 'ERR Protocol error: invalid multibulk length';
    if (bytes > mostRequestBytes) return 'ERR max request size exceeded';
    if (tags.size > 1) return `CROSSSLOT Keys in request don't hash to the same slot`;
    if (name.startsWith('EVAL') && tags.size === 0) return 'ERR Lua scripts without any input keys are not supported';
    return refuse?.([name, ...args]);
  }

  private runScript(name: string, [script = '', ...args]: string[], tag: string): string[] {
    const known = this.scripts.get(tag) ?? new Map<string, string>();
    this.scripts.set(tag, known);
    if (name === 'EVAL') known.set(createHash('sha1').update(script, 'latin1').digest('hex'), script);
    const source = name === 'EVAL' ? script : known.get(script);
    if (source === undefined) return answerWithError('NOSCRIPT No matching script. Please use EVAL.');
    return ['EVAL', KEYS_IN_LUA + guardOf(this.differences) + source, ...args];
  }
}

function keysOf(name: string, args: string[]): string[] {
  if (name.startsWith('EVAL')) return args.slice(2, 2 + Number(args[1]));
  if (name === 'MGET') return args;
  if (name !== 'XREAD') return KEYLESS.test(name) ? [] : args.slice(0, 1);
  const streams = args.slice(args.indexOf('STREAMS') + 1);
  return streams.slice(0, streams.length / 2);
}

function answerWithError(message: string): string[] {
  return ['EVAL', 'return redis.error_reply(ARGV[1])', '0', message];
}
