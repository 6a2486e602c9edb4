export { CachingTelemetryModule, type CachingTelemetryOptions } from './caching-telemetry.module.js';
