import { writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';
import { basename } from 'node:path';

const FUNCTIONS_SHOWN = 25;

/** Profiles `work`, writes the profile to `path`, and returns the functions with the most self time. */
export async function profile(path: string, work: () => Promise<unknown>): Promise<string> {
  const session = new Session();
  session.connect();
  await session.post('Profiler.enable');
  await session.post('Profiler.setSamplingInterval', { interval: 200 });
  await session.post('Profiler.start');
  await work();
  const { profile } = await session.post('Profiler.stop');
  session.disconnect();
  await writeFile(path, JSON.stringify(profile));

  const samples = new Map<string, number>();
  for (const { callFrame, hitCount = 0 } of profile.nodes) {
    const place = callFrame.url && ` ${basename(callFrame.url)}:${callFrame.lineNumber + 1}`;
    const name = (callFrame.functionName || '(anonymous)') + place;
    samples.set(name, (samples.get(name) ?? 0) + hitCount);
  }
  const total = [...samples.values()].reduce((sum, count) => sum + count);
  return [...samples]
    .sort(([, a], [, b]) => b - a)
    .slice(0, FUNCTIONS_SHOWN)
    .map(([name, count]) => `${((100 * count) / total).toFixed(1).padStart(7)}%  ${name}`)
    .join('\n');
}
