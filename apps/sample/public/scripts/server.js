const POLL_INTERVAL = 250;
// Each is longer than the server itself waits for the replicas.
const POLL_TIMEOUT = 4000;
const ACTION_TIMEOUT = 30_000;

async function request(path, timeout, options) {
  const { ok, reply } = await fetch(path, { ...options, signal: AbortSignal.timeout(timeout) })
    .then(async (response) => ({ ok: response.ok, reply: await response.json() }))
    .catch((cause) => {
      throw new Error('The server did not answer, so this is not confirmed.', { cause });
    });
  if (!ok) throw new Error(reply.message);
  return reply;
}

export function post(path, fields) {
  const headers = { 'content-type': 'application/json' };
  return request(path, ACTION_TIMEOUT, { method: 'POST', headers, body: JSON.stringify(fields) });
}

/** Passes on each reply, or `undefined` for none, and when it was asked for, for as long as `node` is on the page. */
export async function poll(path, node, onReply) {
  do {
    const askedAt = performance.now();
    onReply(await request(path, POLL_TIMEOUT).catch(() => undefined), askedAt);
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL));
  } while (node.isConnected);
}
