import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import type { CacheDefinition, TimeProvider, TopicOptions } from 'nestjs-coherent-cache';
import { closeAll, closeScope, openScope, startRedis, type RedisServer } from '../rig/index.js';
import { startNode, uniqueName } from '../topology/support.js';

export interface MemberOptions {
  /** Default: straight to the file's server. */
  redis?: string | false;
  topic?: TopicOptions;
  definition?: Partial<CacheDefinition>;
  time?: TimeProvider;
  timeout?: string;
}

/** One Redis for the file, and for each test an app of its own whose processes have the topic `orders`. */
export function useFleet() {
  let server: RedisServer;
  let appName: string;
  beforeAll(async () => {
    server = await startRedis();
  });
  beforeEach(() => {
    appName = uniqueName();
    openScope();
  });
  afterEach(closeScope);
  afterAll(closeAll);

  return {
    get server() {
      return server;
    },
    get stream() {
      return `${appName}:{0}:orders:stream`;
    },

    /** Starts a process. Its cache `rows` shares the topic's stream. */
    async join({ redis = server.url, topic = {}, definition, time, timeout = '5s' }: MemberOptions = {}) {
      const node = await startNode(redis, {
        options: { appName, timeout, topics: { orders: topic } },
        caches: [
          { name: 'orders', kind: 'topic', ...definition },
          { name: 'rows', policy: { topic: 'orders' } },
        ],
        time,
      });
      const orders = node.topic<any>('orders');
      return {
        ...node,
        orders,
        publish: async (...events: unknown[]) => {
          for (const event of events) await orders.publish(event);
        },
        /** Subscribes, and gives the list that events and gaps are added to. */
        listen: () => {
          const heard: any[] = [];
          orders.events$.subscribe((event) => void heard.push(event));
          orders.gaps$.subscribe((gap) => void heard.push(gap));
          return heard;
        },
      };
    },

    /** The ID at which each consumer group stands. */
    async groups(): Promise<Record<string, string>> {
      const groups = (await server.client.xinfo('GROUPS', this.stream)) as string[][];
      const field = (group: string[], name: string) => group[group.indexOf(name) + 1];
      return Object.fromEntries(groups.map((group) => [field(group, 'name'), field(group, 'last-delivered-id')]));
    },

    async newestId(): Promise<string> {
      return (await server.client.xrevrange(this.stream, '+', '-', 'COUNT', 1))[0][0];
    },
  };
}
