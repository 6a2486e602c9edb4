import { runMainJob } from './main-job.js';

void runMainJob().then(() => console.log('The main job is done.'));
