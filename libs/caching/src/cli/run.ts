import { CacheArgumentError, CacheConfigurationError } from '../errors.js';
import { describeFailure } from '../redis/connection/failures.js';
import { HELP, type Invocation, type PostgresInvocation, readArguments, UsageError } from './arguments.js';
import { doctor } from './doctor.js';
import { inspect } from './inspect.js';
import { clear, invalidateTag, remove } from './invalidate.js';
import { list } from './list.js';
import { listKeys } from './list-keys.js';
import { findApp, type StoredApp } from './stored-app.js';
import { Printer, type Terminal } from './terminal.js';
import { watch } from './watch.js';

const ExitCode = { done: 0, failed: 1, misused: 2 } as const;

type Command = (app: StoredApp, invocation: Invocation, printer: Printer) => Promise<void> | void;

const COMMANDS = {
  list,
  keys: listKeys,
  inspect,
  remove,
  'invalidate-tag': invalidateTag,
  clear,
  watch,
} satisfies Record<string, Command>;

/** Runs the `coherent-cache` command, and gives its exit code. */
export async function run(args: string[], terminal: Terminal): Promise<number> {
  const printer = new Printer(terminal, args.includes('--json'));
  // Neither a socket nor a connection that is being opened keeps the process alive.
  const keepAlive = setInterval(() => undefined, 60_000);
  try {
    const invocation = readArguments(args, terminal.environment);
    if (!invocation) terminal.out(HELP);
    return !invocation || (await perform(invocation, printer)) ? ExitCode.done : ExitCode.failed;
  } catch (error) {
    const isMisuse = [UsageError, CacheConfigurationError, CacheArgumentError].some((type) => error instanceof type);
    printer.failure((error as Error).message || describeFailure(error));
    return isMisuse ? ExitCode.misused : ExitCode.failed;
  } finally {
    clearInterval(keepAlive);
  }
}

/** Returns whether all is well. */
async function perform(invocation: Invocation | PostgresInvocation, printer: Printer): Promise<boolean> {
  if (invocation.command === 'postgres') return (await import('./postgres/commands.js')).postgres(invocation, printer);
  if (invocation.command === 'doctor') return doctor(invocation, printer);
  const command: Command = COMMANDS[invocation.command];
  const app = await findApp(invocation.settings);
  try {
    await command(app, invocation, printer);
    return true;
  } finally {
    app.client.close();
  }
}
