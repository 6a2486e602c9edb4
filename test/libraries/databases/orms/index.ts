import { drizzle } from './drizzle.js';
import { knex } from './knex.js';
import { mikroOrm } from './mikro-orm.js';
import { prisma, prisma6, prismaOnMariaDb } from './prisma.js';
import { sequelize } from './sequelize.js';
import { typeOrm, typeOrm03 } from './typeorm.js';

export const MARIADB_ORMS = { TypeORM: typeOrm, Prisma: prismaOnMariaDb };

export const ORMS = {
  TypeORM: typeOrm,
  'TypeORM 0.3': typeOrm03,
  Prisma: prisma,
  'Prisma 6': prisma6,
  Knex: knex,
  Drizzle: drizzle,
  Sequelize: sequelize,
  MikroORM: mikroOrm,
};
