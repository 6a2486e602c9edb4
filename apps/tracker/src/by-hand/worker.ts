// A nightly job, without Nest.
import { createCaching } from 'nestjs-coherent-cache/standalone';
import { DataSource } from 'typeorm';
import { entities } from '../entities.js';
import { releaseTasks } from '../release-tasks.js';
import { taskCache } from './caches.js';
import { invalidateLists } from './invalidate-lists.js';

const { DATABASE_URL: url, REDIS_URL: redis } = process.env;

const database = await new DataSource({ type: 'postgres', url, entities }).initialize();
const caching = createCaching({ appName: 'tracker', redis, clients: [database] });
try {
  // In a transaction, the invalidations still happen if this process dies right after the commit.
  const released = await database.transaction(async (manager) => {
    const tasks = await releaseTasks(manager);
    for (const task of tasks) {
      await caching.get(taskCache).remove([task.orgId, task.id]);
      await invalidateLists(caching, task);
    }
    return tasks;
  });
  console.log(`Tasks released: ${released.length}`);
} finally {
  await caching.close();
  await database.destroy();
}
