export { CachingHealthIndicator, type CachingHealthOptions } from './caching.health-indicator.js';
