export { createTestCache, type TestCacheOptions } from './create-test-cache.js';
export { FakeTimeProvider } from './fake-time-provider.js';
