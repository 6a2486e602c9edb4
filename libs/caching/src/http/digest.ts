import { hash } from 'node:crypto';

/** A URL may be longer than a key, and it and the headers may hold secrets. */
export function digest(parts: readonly unknown[]): string {
  return hash('sha256', JSON.stringify(parts), 'base64url');
}
