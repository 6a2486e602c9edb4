import type { Config } from 'jest';

const config: Config = {
  testEnvironment: 'node',
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.spec.ts'],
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
  maxWorkers: 2,
  // A worker keeps the modules of each suite that it has run, and would run out of memory.
  workerIdleMemoryLimit: '1GB',
  testTimeout: 30_000,
};

export default config;
