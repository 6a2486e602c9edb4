import { run } from '../../libs/caching/src/cli/run.js';
import { eventually, gate, onCleanup } from '../rig/index.js';

/** Starts `coherent-cache` in this process. The packaging tests run it as a program. */
export function startCommand(args: string[], environment = {}, flush = async () => true) {
  const [out, errors]: string[][] = [[], []];
  const interruption = new AbortController();
  const exited = run(args, {
    environment,
    out: (line) => out.push(line),
    error: (line) => errors.push(line),
    flush,
    interruption: () => interruption.signal,
  });
  const interrupt = () => (interruption.abort(), exited);
  onCleanup(interrupt);
  return { out, errors, exited, interrupt };
}

export async function runCommand(args: string[], environment = {}) {
  const { out, errors, exited } = startCommand(args, environment);
  const code = await exited;
  return { code, out: out.join('\n'), errors: errors.join('\n'), json: args.includes('--json') && JSON.parse(out[0]) };
}

/** What `watch` prints for some work, without the times. Its reader stalls meanwhile, so no speed matters. */
export async function watched(args: string[], work: () => Promise<unknown>, last: { remove(key: string): unknown }) {
  const reader = gate();
  const { out, errors, interrupt } = startCommand([...args, 'watch'], {}, () => reader.wait().then(() => true));
  onCleanup(() => reader.open());
  await eventually(() => errors.length > 0);
  await work();
  await last.remove('the end');
  reader.open();
  await eventually(() => out.some((line) => line.includes('the end')));
  await interrupt();
  return out.filter((line) => !line.includes('the end')).map((line) => line.replace(/^\S+Z +/, ''));
}
