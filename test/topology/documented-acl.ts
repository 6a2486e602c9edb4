import { readFileSync } from 'node:fs';
import type { RedisServer } from '../rig/index.js';

const page = readFileSync(new URL('../../docs/operations.md', import.meta.url), 'utf8');

/** The words of the code block that docs/operations.md marks with `<!-- acl: name -->`, after the user's name. */
export function documentedRule(name: string): string[] {
  const block = new RegExp(`<!-- acl: ${name} -->\\s+\`\`\`\\w*\\s+ACL SETUSER \\S+([^\`]+)\`\`\``).exec(page);
  if (!block) throw new Error(`docs/operations.md has no ACL rule named ${name}.`);
  return block[1].trim().split(/\s+/);
}

/** Creates the page's user, for the `appName` "shop", with the named rules. */
export async function createUser(servers: readonly RedisServer[], ...names: string[]) {
  const rule = names.flatMap(documentedRule);
  for (const { client } of servers) await client.call('ACL', 'SETUSER', 'shop', 'reset', ...rule);
  return { username: 'shop', password: rule.find((word) => word.startsWith('>'))!.slice(1) };
}

/** What the servers have refused, but for the `CLIENT SETINFO` that ioredis tries and does without. */
export async function refusals(servers: readonly RedisServer[]): Promise<string[]> {
  const logs = (await Promise.all(servers.map(({ client }) => client.call('ACL', 'LOG', 100)))) as string[][][];
  const objects = logs.flat().map((entry) => entry[entry.indexOf('object') + 1]);
  return objects.filter((object) => !/^client(\|setinfo)?$/.test(object));
}
