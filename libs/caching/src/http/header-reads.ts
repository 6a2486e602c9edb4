import type { IncomingHttpHeaders } from 'node:http';

/** Stands for all of the request's headers, where the handler went through them. */
export const EVERY_HEADER = '*';

/** These differ on every request, and a handler reads them to log them or to pass them on. */
const REQUEST_ID =
  /^(?:(?:.*-)?(?:request|correlation|trace|span)-?id|trace(?:parent|state)|(?:x-)?b3(?:-.*)?|x-datadog-.*|x-cloud-trace-context|sentry-trace|newrelic|cf-ray)$/;

export function isRequestId(name: string): boolean {
  return REQUEST_ID.test(name);
}

/** Stands in for a request's headers, and reports the name of each that is read. */
export function spyOnHeaders(headers: unknown, onRead: (name: string) => void): IncomingHttpHeaders {
  const note = (name: string | symbol): void => {
    // Node gives headers in lower case. `await` looks for `then`, and the host is in the key already.
    const isHeader = typeof name === 'string' && name === name.toLowerCase() && name !== 'then' && name !== 'host';
    if (isHeader && !(name in Object.prototype) && !isRequestId(name)) onRead(name);
  };
  return new Proxy(headers as IncomingHttpHeaders, {
    get: (target, name) => (note(name), Reflect.get(target, name)),
    has: (target, name) => (note(name), Reflect.has(target, name)),
    getOwnPropertyDescriptor: (target, name) => (note(name), Reflect.getOwnPropertyDescriptor(target, name)),
    ownKeys: (target) => (note(EVERY_HEADER), Reflect.ownKeys(target)),
  });
}
