import type { Follower } from './follower.js';
import { expectInsides } from './interception.js';

export interface Extensible {
  readonly _originalClient: Extensible;
  readonly _extensions: Extensions;
  _request(request: object): Promise<unknown>;
}

interface Extensions {
  readonly head?: Link;
  append(extension: Extension): Extensions;
  getAllClientExtensions(): Partial<ReplicaMethods> | undefined;
}

interface Link {
  readonly extension: Extension;
  readonly previous?: Link;
}

interface Extension {
  readonly client?: Partial<ReplicaMethods>;
  readonly query?: object;
}

/** What `@prisma/extension-read-replicas` adds to a client. */
interface ReplicaMethods {
  $replica(): Extensible;
}

const primaryExtensions: WeakMap<Extensions, Extensions> = new WeakMap();

/** The client with all its extensions but the one that sends reads to replicas, if it has that one. */
export function withoutReplicas<Client extends Extensible>(client: Client): Client | undefined {
  const { _extensions: extensions } = client;
  if (!extensions.getAllClientExtensions()?.$replica) return undefined;
  const value = primaryExtensions.get(extensions) ?? rebuild(extensions.head, client._originalClient._extensions);
  primaryExtensions.set(extensions, value);
  return Object.create(client, { _extensions: { value } }) as Client;
}

function rebuild(link: Link | undefined, empty: Extensions): Extensions {
  if (!link) return empty;
  const earlier = rebuild(link.previous, empty);
  return link.extension.client?.$replica ? earlier : earlier.append(link.extension);
}

/** `$replica()` hands out a client of its own, which cannot be redirected. */
export function followPrismaReplicas(client: object, follower: Follower): void {
  expectInsides(client, '_extensions');
  const { _extensions: extensions } = client as Extensible;
  expectInsides(extensions, 'append', 'getAllClientExtensions');
  const methods = extensions.getAllClientExtensions();
  if (!methods?.$replica || !follower.isNew(methods)) return;
  expectInsides(extensions.head, 'extension');
  follower.intercept(methods as ReplicaMethods, '$replica', (pick) => {
    const replica = pick();
    const { _originalClient: original } = replica;
    if (original !== (client as Extensible)._originalClient && follower.isNew(original))
      follower.intercept(original, '_request', follower.readingReplica);
    return replica;
  });
}
