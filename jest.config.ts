import type { Config } from 'jest';

const config: Config = {
  testEnvironment: 'node',
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.spec.ts'],
  // This one needs a browser, so it has its own script: `npm run test:demo`.
  testPathIgnorePatterns: ['/node_modules/', '<rootDir>/test/demo.spec.ts'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['ts-jest', { useESM: true }] },
  moduleNameMapper: {
    '^nestjs-coherent-cache$': '<rootDir>/libs/caching/src/index.ts',
    '^nestjs-coherent-cache/(.+)$': '<rootDir>/libs/caching/src/$1/index.ts',
    '^(\\.{1,2}/.+)\\.js$': '$1',
  },
  maxWorkers: 2,
  testTimeout: 30_000,
};

export default config;
