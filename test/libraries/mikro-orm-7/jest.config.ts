import type { Config } from 'jest';

/** The specs that are written for MikroORM 6, with version 7 in its place. */
const config: Config = {
  rootDir: '../../..',
  roots: ['<rootDir>/test/libraries/databases', '<rootDir>/test/libraries/source'],
  testMatch: ['**/{clients,forms,habits,without-callbacks,mikro-orm,unseen-clients}.spec.ts'],
  setupFilesAfterEnv: ['<rootDir>/test/libraries/databases/require-nest.ts'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['ts-jest', { useESM: true }] },
  moduleNameMapper: {
    '^@mikro-orm/postgresql$': '<rootDir>/test/libraries/mikro-orm-7/node_modules/@mikro-orm/postgresql/index.js',
    '^nestjs-coherent-cache$': '<rootDir>/libs/caching/src/index.ts',
    '^nestjs-coherent-cache/(.+)$': '<rootDir>/libs/caching/src/$1/index.ts',
    '^(\\.{1,2}/.+)\\.js$': '$1',
  },
  testTimeout: 30_000,
};

export default config;
