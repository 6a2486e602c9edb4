import { AsyncLocalStorage } from 'node:async_hooks';
import { setFlagsFromString } from 'node:v8';
import { runInContext, runInNewContext } from 'node:vm';
import { TestEnvironment } from 'jest-environment-node';

/** Not `Date`, `performance` or the timers, which tests replace. */
const BUILT_INS = `Array, ArrayBuffer, BigInt, Boolean, Buffer, DataView, Error, Float64Array, Function, JSON, Map, Math, Number,
  Object, Promise, Proxy, Reflect, RegExp, Set, String, Symbol, TypeError, Uint8Array, WeakMap, WeakRef, WeakSet`;

const HEAP_WORTH_COLLECTING = 200 * 2 ** 20;

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');
setFlagsFromString('--no-expose-gc');

const storages = new Set();
for (const method of ['run', 'enterWith']) {
  const original = AsyncLocalStorage.prototype[method];
  AsyncLocalStorage.prototype[method] = function (...args) {
    storages.add(this);
    return original.apply(this, args);
  };
}

/** Jest's Node environment, without the costs of its sandbox, and of the files that the worker ran before. */
export default class Environment extends TestEnvironment {
  async setup() {
    await super.setup();
    // Left to itself, V8 lets the modules of several files pile up before it looks at them.
    if (process.memoryUsage().heapUsed > HEAP_WORTH_COLLECTING) collectGarbage();
    // Each look-up of a global leaves the sandbox and passes a proxy. A constant of the same name is found first.
    runInContext(`const { ${BUILT_INS} } = globalThis;`, this.getVmContext());
  }

  async teardown() {
    // A storage that stays enabled slows every promise of the later files, and keeps its own file's modules alive.
    for (const storage of storages) storage.disable();
    storages.clear();
    await super.teardown();
  }
}
