import { Module, type DynamicModule, type FactoryProvider, type ModuleMetadata } from '@nestjs/common';
import { DashboardController } from './dashboard.controller.js';
import { DerivedController } from './derived/derived.controller.js';
import { Fleet } from './fleet.js';
import { PriceController } from './price/price.controller.js';
import { WriteWatcher } from './price/write-watcher.js';
import { StampedeController } from './stampede/stampede.controller.js';
import { Timeline } from './timeline.js';
import { CommitController } from './transaction/commit.controller.js';
import { RollbackController } from './transaction/rollback.controller.js';
import { Turns } from './turns.js';

type FleetOptions = Omit<FactoryProvider<Fleet>, 'provide'> & Pick<ModuleMetadata, 'imports'>;

/** The back end of the page at `/`. Each form on the page has a controller, which answers with an `Outcome`. */
@Module({
  controllers: [
    DashboardController,
    PriceController,
    StampedeController,
    DerivedController,
    CommitController,
    RollbackController,
  ],
  providers: [Timeline, Turns, WriteWatcher],
  exports: [Timeline, Turns, WriteWatcher],
})
export class DashboardModule {
  static watching({ imports, ...fleet }: FleetOptions): DynamicModule {
    return { module: DashboardModule, imports, providers: [{ provide: Fleet, ...fleet }] };
  }
}
