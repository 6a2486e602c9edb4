import { join } from 'node:path';
import { startProcess, type RunningProcess } from './process.js';
import { scratchFolder } from './scratch.js';

export interface Served extends RunningProcess {
  readonly url: string;
  /** Sends JSON, and gives the status and the parsed body. */
  readonly call: (method: string, path: string, body?: unknown) => Promise<{ status: number; body: any }>;
}

export async function scratchDatabase(): Promise<string> {
  return join(await scratchFolder(), 'catalogue.sqlite');
}

/** Runs what `npm start` or `npm run demo` runs, on a free port, and by default on a new database. */
export async function serve(app: 'sample' | 'demo', env: NodeJS.ProcessEnv = {}): Promise<Served> {
  const running = await startProcess(process.execPath, ['scripts/run.js', `apps/${app}/src/main.ts`], {
    ready: / is at (http:\S+)\s/,
    env: { PORT: '0', CATALOGUE_DATABASE: await scratchDatabase(), ...env },
  });
  const url = running.ready[1]!;
  return {
    ...running,
    url,
    async call(method, path, body) {
      const headers = { 'content-type': 'application/json' };
      const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
      const text = await response.text();
      return { status: response.status, body: text === '' ? undefined : JSON.parse(text) };
    },
  };
}
