import 'reflect-metadata';
import { afterEach, describe, expect, it } from '@jest/globals';
import { Injectable, Scope } from '@nestjs/common';
import { Cached, CacheEvict, CacheLoadTimeoutError, CachePut } from 'nestjs-coherent-cache';
import { FakeTimeProvider } from 'nestjs-coherent-cache/testing';
import {
  BehaviorSubject,
  defer,
  firstValueFrom,
  from,
  isObservable,
  lastValueFrom,
  map,
  Observable,
  of,
  retry,
  Subject,
  throwError,
  toArray,
} from 'rxjs';
import { closeAll, eventually, gate, startApp, startRedis } from './rig/index.js';

afterEach(closeAll);

const warningsOf = (app) => app.logs.filter(({ level }) => level === 'warn').map(({ message }) => message);

describe('a method that two providers share', () => {
  function family(key, scope = Scope.DEFAULT) {
    const loads = [];
    @Injectable({ scope })
    class Vehicles {
      kind = 'vehicle';
      tenant = 'acme';
      @Cached({ cache: 'items', key })
      async byId(id) {
        loads.push(this.kind);
        return `${this.kind} ${id}`;
      }
      @CachePut({ cache: 'items', key })
      async save(id) {
        return `${this.kind} ${id}`;
      }
    }
    class Cars extends Vehicles {
      kind = 'car';
    }
    class Boats extends Vehicles {
      kind = 'boat';
    }
    return { Vehicles, Cars, Boats, loads };
  }
  const by = (part) =>
    function (id) {
      return [part(this), id];
    };
  async function expectOwnAnswers(providers, tokens = providers) {
    const app = await startApp({ caches: ['items'], providers });
    const atStart = warningsOf(app);
    const [cars, boats] = await Promise.all(tokens.map((token) => app.module.resolve(token)));
    const answers = [await cars.byId(1), await boats.byId(1), await cars.byId(1), await boats.byId(1)];
    expect(answers).toEqual(['car 1', 'boat 1', 'car 1', 'boat 1']);
    return { app, atStart, cars };
  }

  it('caches nothing under a key that is the ID, and says so at start-up', async () => {
    const { Cars, Boats } = family((id) => id);
    const { app, atStart, cars } = await expectOwnAnswers([Cars, Boats]);
    expect(atStart).toContainEqual(expect.stringMatching(/@Cached on Vehicles.byId .*Cars and Boats/));
    await cars.save(1);
    expect([await app.cache('items').has(1), warningsOf(app)]).toEqual([false, atStart]);
  });

  it.each([
    ['a field that differs', (self) => self.kind, Scope.DEFAULT, 2],
    ['a field that does not', (self) => self.tenant, Scope.DEFAULT, 4],
    ['the class, in request scope', (self) => self.constructor.name, Scope.REQUEST, 2],
    ['the tenant, in request scope', (self) => self.tenant, Scope.REQUEST, 4],
  ])('is right with a key made of %s', async (_, part, scope, count) => {
    const { Cars, Boats, loads } = family(by(part), scope);
    const { app } = await expectOwnAnswers([Cars, Boats]);
    expect([loads.length, warningsOf(app).length]).toEqual([count, count === 2 ? 0 : 1]);
  });

  it('is right for a mixin, a call of super, and one class from two factories', async () => {
    await expectOwnAnswers([family((id) => id).Cars, family((id) => id).Boats]);
    const { Vehicles, Cars, Boats } = family((id) => id);
    const calling = (Base) =>
      class extends Base {
        byId(id) {
          return super.byId(id);
        }
      };
    await expectOwnAnswers([calling(Cars), calling(Boats)]);
    const kinds = ['car', 'boat'];
    await expectOwnAnswers(
      kinds.map((kind) => ({ provide: kind, useFactory: () => Object.assign(new Vehicles(), { kind }) })),
      kinds,
    );
  });

  it('stays cached beside an alias, and a subclass that replaces it', async () => {
    const { Cars, Boats, loads } = family((id) => id);
    class Own extends Boats {
      async byId(id) {
        return `boat ${id}`;
      }
    }
    await expectOwnAnswers([Cars, { provide: 'alias', useExisting: Cars }, Own], [Cars, Own]);
    expect(loads).toEqual(['car']);
  });
});

describe('@CacheEvict with no cache', () => {
  class Prices {
    @CacheEvict({ tags: ['prices'] })
    async change() {}
  }

  it('reaches the tag in every cache of the app', async () => {
    const options = { appName: 'shop', redis: (await startRedis()).url };
    const a = await startApp({ options, caches: ['lists'], providers: [{ provide: Prices, useValue: new Prices() }] });
    const b = await startApp({ options, caches: ['pages'] });
    for (const cache of [a.cache('lists'), b.cache('pages')]) await cache.set(1, 'old', { tags: ['prices'] });
    await a.module.get(Prices).change();
    expect(await a.cache('lists').get(1)).toBeUndefined();
    await eventually(async () => expect(await b.cache('pages').get(1)).toBeUndefined());
  });

  it.each([{ key: () => 1 }, { all: true }])('refuses %p', (options) => {
    expect(() => CacheEvict(options)(Prices.prototype, 'change', { value() {} })).toThrow(/need a cache/);
  });
});

describe.each(['declared', 'inferred'])('a method whose observable is %s', (how) => {
  async function start(options = {}) {
    const typed = Reflect.metadata('design:returntype', how === 'declared' ? Observable : undefined);
    class Rates {
      runs = 0;
      source = of({ rate: 1 });
      find(_id) {
        return defer(() => (this.runs++, this.source));
      }
      save(id) {
        return this.update(id);
      }
      update(_id) {
        return defer(() => (this.runs++, this.source));
      }
    }
    const entry = { cache: 'rates', key: (id) => id };
    const decorate = (name, ...decorators) =>
      Object.defineProperty(
        Rates.prototype,
        name,
        Reflect.decorate(
          [...decorators, typed],
          Rates.prototype,
          name,
          Object.getOwnPropertyDescriptor(Rates.prototype, name),
        ),
      );
    decorate('find', Cached(entry));
    decorate('save', CacheEvict({ tags: ['lists'] }), CachePut(entry));
    const app = await startApp({ caches: ['rates'], providers: [Rates], ...options });
    return { app, rates: app.module.get(Rates), cache: app.cache('rates') };
  }

  it('gives an observable, and caches its value', async () => {
    const { rates, cache } = await start();
    for (let call = 0; call < 3; call++) {
      const result = rates.find(1);
      expect(isObservable(result)).toBe(true);
      expect(await firstValueFrom(result.pipe(map(({ rate }) => rate)))).toBe(1);
    }
    expect([rates.runs, await cache.get(1)]).toEqual([1, { rate: 1 }]);
  });

  it('gives one on a hit before the method has ever run', async () => {
    const { rates, cache } = await start();
    await cache.set(1, 'stored');
    expect([await lastValueFrom(rates.find(1)), await lastValueFrom(from(rates.find(1))), rates.runs]).toEqual([
      'stored',
      'stored',
      0,
    ]);
  });

  it.each([[[]], [[1, 2, 3]]])('passes %j on to each caller, uncached', async (values) => {
    const { app, rates, cache } = await start();
    rates.source = from(values);
    const all = () => lastValueFrom(rates.find(1).pipe(toArray()));
    expect([...(await Promise.all([all(), all()])), await cache.has(1)]).toEqual([values, values, false]);
    expect(warningsOf(app)).toEqual([expect.stringMatching(/Rates.find gave an observable/)]);
  });

  it('runs again on a retry', async () => {
    const { rates } = await start();
    rates.source = defer(() => (rates.runs < 3 ? throwError(() => new Error('down')) : of('up')));
    expect(await lastValueFrom(rates.find(1).pipe(retry(2)))).toBe('up');
  });

  it('passes on a stream as it comes, and lets go of it with its subscriber', async () => {
    const { rates, cache } = await start();
    rates.source = new BehaviorSubject(1);
    const seen = [];
    const subscription = rates.find(1).subscribe((value) => seen.push(value));
    await eventually(() => seen.length > 0);
    rates.source.next(2);
    subscription.unsubscribe();
    expect([seen, rates.source.observed, await cache.has(1)]).toEqual([[1, 2], false, false]);
  });

  it('gives each subscription the value of its own time', async () => {
    const { rates, cache } = await start();
    await cache.set(1, 'old');
    const result = rates.find(1);
    for (const value of ['new', 'newer']) {
      await new Promise(setImmediate);
      await cache.set(1, value);
      expect(await lastValueFrom(result)).toBe(value);
    }
  });

  it('lets go of one that outlasts loadTimeout', async () => {
    const time = new FakeTimeProvider();
    const { rates } = await start({ time, caches: [{ name: 'rates', policy: { loadTimeout: '1s' } }] });
    rates.source = new Subject();
    const failure = lastValueFrom(rates.find(1)).catch((error) => error);
    await eventually(() => rates.source.observed);
    await time.advance(1000);
    expect([await failure, rates.source.observed]).toEqual([expect.any(CacheLoadTimeoutError), false]);
  });

  it('writes only once it is subscribed to, and stores when it has ended', async () => {
    const { rates, cache } = await start();
    const commit = gate();
    rates.source = defer(commit.wait);
    const saving = rates.save(1);
    await new Promise(setImmediate);
    expect(rates.runs).toBe(0);
    const saved = firstValueFrom(saving);
    await commit.reached;
    await cache.set(2, 'old', { tags: ['lists'] });
    commit.open('new');
    expect([await saved, await cache.getMany([1, 2]), rates.runs]).toEqual(['new', ['new', undefined], 1]);
  });
});

describe('a method that returns a promise without being async', () => {
  it('runs once, whether or not anybody waits for it', async () => {
    let runs = 0;
    class Users {
      @CacheEvict({ cache: 'users', all: true })
      reset() {
        return Promise.resolve(++runs);
      }
    }
    const result = (await startApp({ caches: ['users'], providers: [Users] })).module.get(Users).reset();
    await eventually(() => runs === 1);
    expect(result).toBeInstanceOf(Promise);
    expect([await result, await result.finally(() => {}), await lastValueFrom(from(result))]).toEqual([1, 1, 1]);
  });
});
