#!/usr/bin/env node
import { run } from './run.js';

const interruption = new AbortController();
// A reader such as `head` may leave early.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => interruption.abort());

void run(process.argv.slice(2), {
  environment: process.env,
  out: (line) => process.stdout.write(`${line}\n`),
  error: (line) => process.stderr.write(`${line}\n`),
  flush: () =>
    new Promise((resolve) => process.stdout.write('', (error) => resolve(!error && !interruption.signal.aborted))),
  interruption: () => {
    for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => interruption.abort());
    return interruption.signal;
  },
}).then((exitCode) => (process.exitCode = exitCode));
