import { redisLauncher } from './redis-launcher.js';

// Before each file, so that a download of Redis does not count against the timeout of the first test.
// A failure is reported by the tests that need Redis.
await redisLauncher().catch(() => {});
