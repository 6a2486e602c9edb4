import 'reflect-metadata';
import { ConfigService } from '@nestjs/config';
import { AppModule } from './app.module.js';
import { createServer, listen } from './server.js';

const app = await createServer(AppModule);
app.enableShutdownHooks();
console.log(`The catalogue is at ${await listen(app, app.get(ConfigService).getOrThrow<number>('port'))}`);
