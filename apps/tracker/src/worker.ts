// A nightly job, without Nest.
import { postgres } from 'nestjs-coherent-cache/postgres';
import { createCaching } from 'nestjs-coherent-cache/standalone';
import { DataSource } from 'typeorm';
import { entities } from './entities.js';
import { releaseTasks } from './release-tasks.js';

const { DATABASE_URL: url, REDIS_URL: redis } = process.env;

const database = await new DataSource({ type: 'postgres', url, entities }).initialize();
// The app would see these writes within a second anyway. With this, each resolves after its invalidation.
const caching = createCaching({ appName: 'tracker', redis, sources: [postgres({ url })], clients: [database] });
try {
  await caching.ready();
  const released = await releaseTasks(database.manager);
  console.log(`Tasks released: ${released.length}`);
} finally {
  await caching.close();
  await database.destroy();
}
