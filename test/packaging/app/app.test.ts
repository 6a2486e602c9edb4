import { test } from '@jest/globals';
import { runMainJob } from './main-job.js';
import { useSubpaths } from './subpaths.js';

test('the main job', runMainJob, 60_000);
test('the subpaths', useSubpaths, 60_000);
