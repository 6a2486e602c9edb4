import { Module, type DynamicModule, type FactoryProvider } from '@nestjs/common';
import { DashboardController } from './dashboard.controller.js';
import { DashboardService } from './dashboard.service.js';
import { Fleet } from './fleet.js';
import { Timeline } from './timeline.js';

/** The back end of the page at `/`. */
@Module({ controllers: [DashboardController], providers: [DashboardService, Timeline], exports: [Timeline] })
export class DashboardModule {
  static watching(fleet: Omit<FactoryProvider<Fleet>, 'provide'>): DynamicModule {
    return { module: DashboardModule, providers: [{ provide: Fleet, ...fleet }] };
  }
}
