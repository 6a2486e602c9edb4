import type { Config } from 'jest';

const config: Config = {
  testEnvironment: '<rootDir>/test/rig/environment.js',
  setupFiles: ['<rootDir>/test/rig/find-redis.ts'],
  roots: ['<rootDir>/test'],
  // `test:volume` runs those that are left out.
  testMatch: ['**/*.spec.ts', '!**/*.volume.spec.ts'],
  // These need a browser and a registry, so they have their own scripts: `test:demo`, `test:packaging`,
  // `test:libraries` and `test:databases`.
  testPathIgnorePatterns: [
    '/node_modules/',
    '<rootDir>/test/demo/',
    '<rootDir>/test/packaging/',
    '<rootDir>/test/libraries/',
  ],
  modulePathIgnorePatterns: ['<rootDir>/test/libraries/.cache/programs/'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['ts-jest', { useESM: true }] },
  moduleNameMapper: {
    '^nestjs-coherent-cache$': '<rootDir>/libs/caching/src/index.ts',
    '^nestjs-coherent-cache/(.+)$': '<rootDir>/libs/caching/src/$1/index.ts',
    '/required-keyv\\.cjs$': '<rootDir>/node_modules/keyv/dist/index.cjs',
    '^(\\.{1,2}/.+)\\.js$': '$1',
  },
  // Tests wait on real timers for half of their time, so four workers suit two cores.
  maxWorkers: 4,
  // A worker whose heap is larger after a file is replaced.
  workerIdleMemoryLimit: '350MB',
  // On a busy machine, a worker with nothing left open can take more than the default half second to exit.
  workerGracefulExitTimeout: 10_000,
  testTimeout: 30_000,
};

export default config;
