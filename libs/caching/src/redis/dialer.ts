import type { RedisOptions } from 'ioredis';
import { CLOSED } from './failures.js';
import { Link } from './link.js';

/** Opens links, and closes them all at shutdown. */
export class Dialer {
  private readonly links: Set<Link> = new Set<Link>();
  private closed: boolean = false;

  constructor(private readonly timeout: number) {}

  async dial(options: RedisOptions): Promise<Link> {
    if (this.closed) throw new Error(CLOSED);
    const link = new Link(options, this.timeout);
    this.links.add(link);
    link.closed$.subscribe(() => this.links.delete(link));
    return link.ready;
  }

  cork(): void {
    for (const link of this.links) link.cork();
  }

  close(): void {
    this.closed = true;
    for (const link of this.links) link.close(new Error(CLOSED));
  }
}
