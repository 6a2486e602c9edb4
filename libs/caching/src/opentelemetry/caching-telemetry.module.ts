import { type DynamicModule, Module, type OnApplicationShutdown } from '@nestjs/common';
import { type MeterProvider, metrics, trace, type TracerProvider } from '@opentelemetry/api';
import { CacheFactory } from '../module/cache-factory.js';
import { observeHealth, observeSources, observeStats, recordEvents } from './metrics.js';
import { spansOn } from './spans.js';

export interface CachingTelemetryOptions {
  /** Default: the global one, which has to be registered before the app is created. `false`: no metrics. */
  meterProvider?: MeterProvider | false;
  /** Default: the global one. `false`: no spans. */
  tracerProvider?: TracerProvider | false;
}

const SCOPE = 'nestjs-coherent-cache';

class CachingTelemetry implements OnApplicationShutdown {
  private readonly stops: (() => void)[] = [];

  constructor(factory: CacheFactory, options: CachingTelemetryOptions) {
    const { meterProvider = metrics.getMeterProvider(), tracerProvider = trace.getTracerProvider() } = options;
    if (meterProvider) {
      const meter = meterProvider.getMeter(SCOPE);
      for (const start of [observeStats, observeHealth, observeSources, recordEvents])
        this.stops.push(start(meter, factory));
    }
    if (tracerProvider) factory.trace(spansOn(tracerProvider.getTracer(SCOPE)));
  }

  /** The meter outlives the app, and would otherwise keep its caches in memory. */
  onApplicationShutdown(): void {
    for (const stop of this.stops) stop();
  }
}

/** Metrics and spans for all of an app's caches. Keys and values are in neither. */
@Module({})
export class CachingTelemetryModule {
  static forRoot(options: CachingTelemetryOptions = {}): DynamicModule {
    return {
      module: CachingTelemetryModule,
      providers: [
        {
          provide: CachingTelemetry,
          inject: [CacheFactory],
          useFactory: (factory: CacheFactory): CachingTelemetry => new CachingTelemetry(factory, options),
        },
      ],
    };
  }
}
