import { describe, expect, it } from '@jest/globals';
import { ObjectId as ObjectId6 } from 'bson6';
import dayjs from 'dayjs';
import { DateTime } from 'luxon';
import moment from 'moment';
import mongoose from 'mongoose';
import { createTestCache } from 'nestjs-coherent-cache/testing';
import { col, fn, Op, where } from 'sequelize';
import { HEX, Pet } from './samples/mongoose.js';
import { Prisma } from './samples/prisma.js';

describe("a library's value as a key", () => {
  it.each([
    ['dayjs', (n) => dayjs(n)],
    ['Luxon', (n) => DateTime.fromMillis(n)],
    ['Moment', (n) => moment(n)],
    ["Prisma's Decimal", (n) => new Prisma.Decimal(n)],
    ["Mongoose's ObjectId", (n) => new mongoose.Types.ObjectId(`${n}`.repeat(24))],
    ['an ObjectId of bson 6', (n) => new ObjectId6(`${n}`.repeat(24))],
    ['a UUID', (n) => new mongoose.Types.UUID(`${n}`.repeat(32))],
  ])('finds the entry of an equal one, and of no other: %s', async (_, make) => {
    const cache = createTestCache();
    await cache.set({ where: make(1) }, 'one');
    expect(await cache.getMany([{ where: make(1) }, { where: make(2) }])).toEqual(['one', undefined]);
  });

  it("has an entry for each of Sequelize's operators", async () => {
    const cache = createTestCache();
    const filters = () => [
      ...Object.values(Op).flatMap((operator) => [{ age: { [operator]: 1 } }, { age: { [operator]: 2 } }]),
      { [Op.or]: [{ age: { [Op.gt]: 1, [Op.lt]: 5 } }], name: 'a' },
      { [Op.or]: [{ age: { [Op.gt]: 5, [Op.lt]: 1 } }], name: 'a' },
      where(fn('lower', col('name')), Op.like, 'a'),
      where(fn('lower', col('name')), Op.notLike, 'a'),
    ];
    await cache.setMany(filters().map((filter, index) => [filter, index]));
    expect(await cache.getMany(filters())).toEqual([...filters().keys()]);
  });
});

describe('advice that works', () => {
  it("names Prisma's Decimal as its user does", async () => {
    const price = new Prisma.Decimal('1.5');
    await expect(createTestCache({ kind: 'set' }).add('key', price)).rejects.toThrow('Add Decimal to `classes`');
    const cache = createTestCache({ kind: 'set', classes: [Prisma.Decimal] });
    await cache.add('key', price);
    expect((await cache.pop('key')).plus(1).toString()).toBe('2.5');
  });

  it('is given for a Mongoose document with changes', async () => {
    const cache = createTestCache();
    const pet = Pet.hydrate({ _id: HEX, name: 'Rex' }).set('name', 'Max');
    await expect(cache.set('key', { pet })).rejects.toThrow(/value\.pet.* Pet has changes .*toObject\(\)/);
    await cache.set('key', pet.toObject());
    expect((await cache.get('key')).name).toBe('Max');
  });
});
