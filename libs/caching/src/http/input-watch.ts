import { types } from 'node:util';
import { ContextWatch, type Storage } from './context-reads.js';
import { isReference, isTool, namesRequestId } from './fingerprint.js';
import { EVERY_HEADER, spyOnHeaders } from './header-reads.js';
import { type Inputs, isPath, nameOf, type Path, SHAPE } from './inputs.js';
import {
  canWatch,
  inheritsMethod,
  type Listener,
  muteListeners,
  type PropertyName,
  quietly,
  watchOtherProperties,
  watchOwnProperties,
} from './property-reads.js';
import { parsedText } from './response-key.js';
import { type HeaderUse, isPrepared, watchHeaderUse } from './response-reads.js';

const anyOf = (names: string): RegExp => new RegExp(`^(?:${names.trim().split(/\s+/).join('|')})$`);

const INTERNALS = String.raw`then raw app server routeOptions _eventsCount _maxListeners
  Symbol\((?:k[A-Z].*|shapeMode|(?:fastify|nodejs|events|Symbol)\..*|.*async_id_symbol)\)`;
/** What is in the key already, what leads to other inputs, and what Node and the platforms keep for themselves. */
const NO_INPUT = anyOf(`${INTERNALS} method protocol secure host hostname port originalUrl id res next route
  _events _readableState _consuming _dumped _parsedUrl _parsedOriginalUrl upgrade`);
const NO_RESPONSE_INPUT = anyOf(`${INTERNALS} statusCode req request _header outputData _onPendingData`);
/** Through these, a handler can find that its client has gone. */
const LIVENESS = anyOf('_events signal aborted destroyed closed errored complete readable.*');
const RESPONSE_LIVENESS = anyOf('_events sent headersSent finished destroyed closed errored writable.*');
const SOCKET = anyOf('socket connection client');
const PEER = anyOf('(?:remote|local)(?:Address|Port|Family) authorized authorizationError servername');
const CERTIFICATE = anyOf('getPeer.*Certificate');
const ALL_HEADERS = anyOf('rawHeaders headersDistinct');

/** Notes which of its request's inputs one run of a handler reads. */
export class InputWatch {
  /** Whether the handler had the means to notice that its client has gone. */
  mayHeedClient: boolean;
  /** The headers that the handler has set or removed, even where that changed nothing for this request. */
  readonly writtenHeaders: Set<string> = new Set();

  private readonly names: Set<string> = new Set();
  private readonly watched: Map<object, Map<string, Path>> = new Map();
  private readonly restorers: (() => void)[] = [];
  private readonly context: ContextWatch;
  private readonly inKey: readonly string[];
  private unnamed: string | undefined;
  private isOver: boolean = false;

  constructor(
    private readonly inputs: Inputs,
    private readonly isAnswered: () => boolean,
  ) {
    const { request, response, route } = inputs;
    inputs.beginRun();
    this.inKey = (['params', 'query'] as const).filter((part) => parsedText(request, part));
    this.mayHeedClient = route.takesResponse || route.scopedInstances !== undefined;
    if (route.scopedInstances) this.note(['providers']);
    // Nest remembers the cookies that it has parsed, so that it may not read their header again.
    if (route.takesCookies) this.names.add('cookie');
    this.watchRequest('request', request);
    if (request.raw) this.watchRequest('raw', request.raw);
    // A response may end before its handler does, and loggers then read the request.
    this.restorers.push(muteListeners(response.raw ?? response));
    this.restorers.push(...watchHeaderUse(response, (name, use) => this.useHeader(name, use)));
    this.context = new ContextWatch((storage, store) => this.readStore(storage, store));
    quietly(() => {
      if (response.raw) this.watchResponse(['response', 'raw'], response.raw);
      this.watchResponse(['response'], response);
    });
  }

  /** It may grow after the end, since a result may hold the request's headers, which are then read as it is stored. */
  get vary(): string[] {
    const names = [...this.names];
    return this.names.has(EVERY_HEADER) ? [EVERY_HEADER, ...names.filter(isPath)] : names;
  }

  /** An input that was read, and that no other request can be shown to equal. */
  get uniqueInput(): string | undefined {
    return this.unnamed ?? this.inputs.findUnique(this.vary);
  }

  async run(handler: () => Promise<unknown>): Promise<unknown> {
    try {
      const body = await this.context.run(handler);
      if (this.watched.size > 0) quietly(() => this.readWithin(body));
      return body;
    } finally {
      this.isOver = true;
      this.context.end();
      for (const restore of this.restorers.splice(0)) restore();
    }
  }

  private note(path: Path): void {
    const name = nameOf(path);
    if (this.isOver || this.names.has(name)) return;
    this.names.add(name);
    this.inputs.valueOf(name);
  }

  private watchRequest(root: 'request' | 'raw', holder: object): void {
    const listener = (key: PropertyName): ((value: unknown) => unknown) | undefined => {
      const name = String(key);
      if (root === 'request' && this.inKey.includes(name)) return undefined;
      if (name === 'headers') return (headers) => spyOnHeaders(headers, (header) => this.names.add(header));
      if (SOCKET.test(name)) return (socket) => this.spyOnSocket([root, key], socket);
      if (ALL_HEADERS.test(name)) this.names.add(EVERY_HEADER);
      else if (LIVENESS.test(name)) this.mayHeedClient = true;
      else if (!NO_INPUT.test(name) && !namesRequestId(key)) return this.read([root, key]);
      return undefined;
    };
    // Watching a property costs microseconds, and half of them are the platform's own.
    const own = Reflect.ownKeys(holder).filter((key) => !NO_INPUT.test(String(key)) || LIVENESS.test(String(key)));
    this.watchAll(holder, own, listener);
  }

  /** A property that cannot be watched counts as read. */
  private watchAll(holder: object, own: readonly PropertyName[], listener: Listener): void {
    for (const key of own) if (!canWatch(holder, key)) listener(key)?.(Reflect.get(holder, key));
    this.restorers.push(watchOwnProperties(holder, own, listener), watchOtherProperties(holder, listener));
  }

  private watchResponse(path: Path, holder: object): void {
    // Middleware wraps methods such as `end` for each response.
    const isMethod = (key: PropertyName): boolean =>
      inheritsMethod(holder, key) && typeof Reflect.get(holder, key) === 'function';
    const counts = (key: PropertyName): boolean => !NO_RESPONSE_INPUT.test(String(key)) && !namesRequestId(key);
    // Express fixes `locals` on every response, and few handlers can reach it.
    const isIdle = (key: PropertyName): boolean =>
      key === 'locals' && !canWatch(holder, key) && !this.inputs.route.takesResponse;
    const own = Reflect.ownKeys(holder).filter((key) => counts(key) && !isMethod(key) && !isIdle(key));
    const listener = (key: PropertyName): ((value: unknown) => unknown) | undefined => {
      if (this.isSending || !counts(key)) return undefined;
      if (SOCKET.test(String(key))) return (socket) => this.spyOnSocket([...path, key], socket);
      if (!RESPONSE_LIVENESS.test(String(key))) return this.read([...path, key]);
      this.mayHeedClient = true;
      return undefined;
    };
    this.watchAll(holder, own, listener);
  }

  private useHeader(name: string, use: HeaderUse): void {
    if (this.isOver || this.isSending || !isPrepared(name)) return;
    // The handler may read them later, and what it began with has to be known by then.
    for (const header of [name, EVERY_HEADER]) this.inputs.valueOf(nameOf(['responseHeader', header]));
    if (use === 'read') this.note(['responseHeader', name]);
    else this.writtenHeaders.add(name);
  }

  /** Once another answer is on its way, interceptors and the platform work on the response beside the handler. */
  private get isSending(): boolean {
    return this.isAnswered() && !this.context.isInside;
  }

  /** Of an object such as `request.user`, only the fields that the handler goes on to read count. */
  private read(path: Path): (value: unknown) => unknown {
    // A write takes no value, and the one that it replaces has to be known by then.
    this.inputs.valueOf(nameOf([...path, SHAPE]));
    return (value) => {
      if (this.isOver) return value;
      const isWhole = !this.inputs.hasFields(value) || Object.isSealed(value);
      this.mayHeedClient ||= value instanceof AbortSignal;
      if (isReference(value) && quietly(() => isTool(value))) return value;
      this.note(isWhole && isReference(value) ? path : [...path, SHAPE]);
      if (!isWhole) this.watchFields(path, value);
      return value;
    };
  }

  private watchFields(path: Path, holder: object): void {
    // Two paths may lead to one object here, and to two in another request.
    const paths = this.watched.get(holder) ?? new Map<string, Path>();
    if (paths.has(nameOf(path))) return;
    this.watched.set(holder, paths.set(nameOf(path), path));
    const fields = Reflect.ownKeys(holder).filter((key) => !namesRequestId(key));
    for (const key of fields) if (!canWatch(holder, key)) this.note([...path, key]);
    const listener = (key: PropertyName): ((value: unknown) => unknown) => {
      this.note([...path, key]);
      return (value: unknown): unknown => ((this.mayHeedClient ||= value instanceof AbortSignal), value);
    };
    this.restorers.push(watchOwnProperties(holder, fields, listener));
  }

  private readStore(storage: Storage, store: unknown): void {
    if (isReference(store) && quietly(() => isFrame(store) || isTool(store))) return;
    const name = this.inputs.route.storages.nameOf(storage);
    if (name === undefined) this.unnamed = nameOf(['context']);
    else this.read(['context', name])(store);
  }

  /** A watched object that is part of the result has been read whole. */
  private readWithin(body: unknown): void {
    const parts = new Set([body]);
    for (const part of parts) {
      if (!isReference(part) || ArrayBuffer.isView(part)) continue;
      for (const path of this.watched.get(part)?.values() ?? [])
        for (const key of Reflect.ownKeys(part)) this.note([...path, key]);
      const isCollection = types.isMap(part) || types.isSet(part);
      for (const item of isCollection ? part : Object.values(part)) if (isReference(item)) parts.add(item);
    }
  }

  /** A socket outlives its request, and may be serving others, so it is left as it is. */
  private spyOnSocket(path: Path, socket: unknown): unknown {
    if (!isReference(socket)) return socket;
    this.mayHeedClient = true;
    return new Proxy(socket, {
      get: (target, key) => {
        if (PEER.test(String(key))) this.note([...path, key]);
        if (CERTIFICATE.test(String(key))) this.unnamed = nameOf([...path, key]);
        const value: unknown = Reflect.get(target, key);
        return typeof value === 'function' && key !== 'constructor' ? (value.bind(target) as unknown) : value;
      },
    });
  }
}

/** The cache's own store. */
function isFrame(store: object): boolean {
  return 'tracks' in store && 'transactions' in store;
}
