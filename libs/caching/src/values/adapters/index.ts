import type { Adapter, AdapterFactory } from './adapter.js';
import { arrayAdapter } from './arrays.js';
import { errorAdapter } from './errors.js';
import { mikroOrmAdapter } from './mikro-orm.js';
import { mongooseAdapter } from './mongoose.js';
import { sequelizeAdapter } from './sequelize.js';
import { decimalAdapter, momentAdapter, objectIdAdapter, temporalAdapter } from './value-classes.js';

export type { Adapter } from './adapter.js';

/** Only for classes whose properties are not their whole state. Those of TypeORM, dayjs and Luxon need none. */
const FACTORIES: readonly AdapterFactory[] = [
  decimalAdapter,
  objectIdAdapter,
  momentAdapter,
  temporalAdapter,
  errorAdapter,
  arrayAdapter,
  mongooseAdapter,
  sequelizeAdapter,
  mikroOrmAdapter,
];

export function adapterFor(type: Function): Adapter | undefined {
  return FACTORIES.map((factory) => factory(type)).find(Boolean);
}
