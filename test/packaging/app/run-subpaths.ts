import { useSubpaths } from './subpaths.js';

void useSubpaths().then(() => console.log('The subpaths work.'));
