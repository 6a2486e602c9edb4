import { spawn } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';
import type { Duplex } from 'node:stream';
import { onCleanup } from './cleanup.js';

export interface RunningProcess {
  /** The match of the `ready` pattern. */
  readonly ready: RegExpExecArray;
  /** The exit code, or `null` after a signal. */
  readonly exited: Promise<number | null>;
  /** The end of what it has written to stdout and stderr. */
  output(): string;
  signal(signal: NodeJS.Signals): void;
  kill(): Promise<void>;
}

// The shell becomes the program and leaves a watcher behind. If the pipe from this process closes without a line,
// this process has died, however abruptly, and the watcher kills the program.
const WITH_WATCHER = '(read -r _ <&3 || kill -9 $$) >/dev/null 2>&1 & exec "$@" 3<&-';
const KEPT_OUTPUT = 64 * 1024;

interface ProcessOptions {
  ready: RegExp;
  env?: NodeJS.ProcessEnv;
}

/** Starts a program that ends at cleanup, and waits until its output matches `ready`. */
export async function startProcess(
  command: string,
  args: readonly string[],
  options: ProcessOptions,
): Promise<RunningProcess> {
  const running = await spawnProcess(command, args, options);
  onCleanup(() => running.kill());
  return running;
}

/** The same for a caller that ends the program itself. It still cannot outlive this process. */
export async function spawnProcess(
  command: string,
  args: readonly string[],
  options: ProcessOptions,
): Promise<RunningProcess> {
  const child = spawn('/bin/sh', ['-c', WITH_WATCHER, 'sh', command, ...args], {
    env: { ...process.env, ...options.env },
    stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
  });
  const watcher = (child.stdio[3] as Duplex).on('error', () => {}).resume();
  child.once('exit', () => watcher.end('\n'));
  const exited = new Promise<number | null>((resolve) => child.once('close', resolve));
  const kill = async (): Promise<void> => {
    child.kill('SIGKILL');
    await exited;
  };

  let output = '';
  const ready = await new Promise<RegExpExecArray>((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => {
        output = output.slice(-KEPT_OUTPUT) + text;
        const match = options.ready.exec(output);
        if (match) resolve(match);
      });
    }
    child.once('error', reject);
    void exited.then((code) => reject(new Error(`${command} exited with ${code} before it was ready:\n${output}`)));
  });
  return { ready, exited, kill, output: () => output, signal: (signal) => void child.kill(signal) };
}

export function findOnPath(program: string): string | undefined {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, program))
    .find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
