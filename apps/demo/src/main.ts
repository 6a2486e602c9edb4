import 'reflect-metadata';
import { Logger } from '@nestjs/common';
import { closeAll, onCleanup } from '../../../test/rig/cleanup.js';
import { createServer, listen, portFromEnvironment } from '../../sample/src/server.js';
import { DemoFleet } from './demo-fleet.js';
import { DemoModule } from './demo.module.js';

for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => void closeAll().finally(() => process.exit()));
Logger.overrideLogger(['warn', 'error']);

try {
  const port = portFromEnvironment() ?? 3000;
  console.log('Starting Redis and three replicas...');
  const app = await createServer(DemoModule.over(await DemoFleet.start()));
  onCleanup(() => app.close());
  console.log(`The demo is at ${await listen(app, port)} (Ctrl+C stops it)`);
} catch (error) {
  await closeAll();
  throw error;
}
