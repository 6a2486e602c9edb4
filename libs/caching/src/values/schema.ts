import type { StandardSchemaV1 } from '@standard-schema/spec';

/** Whether every value passes. Only an asynchronous schema makes this a promise. A schema that throws has not passed. */
export function satisfies(schema: StandardSchemaV1, values: Iterable<unknown>): boolean | Promise<boolean> {
  const pending: Promise<boolean>[] = [];
  try {
    for (const value of values) {
      const result = schema['~standard'].validate(value);
      if ('then' in result) pending.push(result.then(passed, () => false));
      else if (!passed(result)) return false;
    }
  } catch {
    return false;
  }
  return pending.length === 0 || Promise.all(pending).then((results) => results.every(Boolean));
}

function passed(result: StandardSchemaV1.Result<unknown>): boolean {
  return result.issues === undefined;
}
