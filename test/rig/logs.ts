import { AsyncLocalStorage } from 'node:async_hooks';
import type { LoggerService, LogLevel } from '@nestjs/common';

export interface LogLine {
  readonly level: LogLevel;
  readonly message: string;
}

const owner = new AsyncLocalStorage<LogLine[]>();
const open = new Set<LogLine[]>();
const NEST_CONTEXTS = new Set<unknown>(['InstanceLoader', 'NestFactory', 'NestApplication']);

function record(level: LogLevel): (message: unknown, ...details: unknown[]) => void {
  return (message, ...details) => {
    if (NEST_CONTEXTS.has(details.at(-1))) return;
    const own = owner.getStore();
    for (const lines of own ? [own] : open) lines.push({ level, message: String(message) });
  };
}

/**
 * Nest has one logger for the whole process, so lines are told apart by async context. What an app logs from start-up,
 * shutdown, or their timers and sockets, is its own. What it logs inside a test's call goes to every open app.
 */
export const capturingLogger: LoggerService = {
  log: record('log'),
  warn: record('warn'),
  error: record('error'),
  fatal: record('fatal'),
  debug: record('debug'),
  verbose: record('verbose'),
};

/** Until the next app starts or closes. Tracking async context about doubles the cost of a promise. */
export function stopTellingLogsApart(): void {
  owner.disable();
}

export class LogCapture {
  readonly lines: LogLine[] = [];

  constructor() {
    open.add(this.lines);
  }

  during<T>(work: () => T): T {
    return owner.run(this.lines, work);
  }

  end(): void {
    open.delete(this.lines);
  }
}
