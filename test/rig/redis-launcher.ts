import { execFileSync } from 'node:child_process';
import { findOnPath, spawnProcess } from './process.js';
import { isRedisUnpacked, unpackRedis } from './redis-package.js';

export interface RedisProcess {
  signal(signal: NodeJS.Signals): unknown;
  kill(): Promise<void>;
}

export interface RedisLauncher {
  readonly majorVersion: number;
  /** Runs `redis-server` with these arguments, which may name files in `folder`. */
  launch(args: string[], folder: string): Promise<RedisProcess>;
}

const READY = /Ready to accept connections|\+monitor master/;
let located: Promise<RedisLauncher> | undefined;

export function redisLauncher(): Promise<RedisLauncher> {
  return (located ??= locate());
}

async function locate(): Promise<RedisLauncher> {
  if (process.env.TEST_REDIS_IMAGE) return containerLauncher(process.env.TEST_REDIS_IMAGE);
  const installed = findOnPath('redis-server');
  if (installed) return binaryLauncher(installed);
  // An earlier look found no container runtime, and loading testcontainers for another takes seconds.
  if (isRedisUnpacked()) return packageLauncher();
  try {
    return await containerLauncher('redis:7');
  } catch (noRuntime) {
    try {
      return await packageLauncher();
    } catch (noPackage) {
      throw new Error(
        'Redis is needed. Run `sudo apt-get install redis-server` or `brew install redis`, or start Docker.\n' +
          `PATH: no redis-server\nContainers: ${String(noRuntime)}\nDebian or Ubuntu package: ${String(noPackage)}`,
      );
    }
  }
}

async function packageLauncher(): Promise<RedisLauncher> {
  const { binary, env } = await unpackRedis();
  return binaryLauncher(binary, env);
}

function binaryLauncher(binary: string, env?: NodeJS.ProcessEnv): RedisLauncher {
  const banner = execFileSync(binary, ['--version'], { env: { ...process.env, ...env }, encoding: 'utf8' });
  return {
    majorVersion: Number(/v=(\d+)/.exec(banner)?.[1]),
    launch: (args) => spawnProcess(binary, args, { ready: READY, env }),
  };
}

/** On the host's network, so that ports, clusters and sentinels work as they do with a local binary. */
async function containerLauncher(image: string): Promise<RedisLauncher> {
  const { GenericContainer, Wait, getContainerRuntimeClient } = await import('testcontainers');
  const runtime = await getContainerRuntimeClient();
  return {
    majorVersion: Number(/:(\d+)[^/]*$/.exec(image)?.[1] ?? Infinity),
    async launch(args, folder) {
      const container = await new GenericContainer(image)
        .withNetworkMode('host')
        .withUser(`${process.getuid?.() ?? 0}`)
        .withBindMounts([{ source: folder, target: folder }])
        .withCommand(['redis-server', ...args])
        .withWaitStrategy(Wait.forLogMessage(READY))
        .start();
      return {
        signal: (signal) => runtime.container.getById(container.getId()).kill({ signal }),
        async kill() {
          await container.stop({ timeout: 0 });
        },
      };
    },
  };
}
