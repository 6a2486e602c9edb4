import { NotFoundException } from '@nestjs/common';

/** Another tenant's row gets the same answer as one that does not exist. */
export function found<T>(result: T, what: string): NonNullable<T> {
  if (!result) throw new NotFoundException(`This organisation has no ${what}.`);
  return result;
}
