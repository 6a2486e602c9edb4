import { Module } from '@nestjs/common';
import { ConfigModule, ConfigService } from '@nestjs/config';
import { HttpAdapterHost } from '@nestjs/core';
import { CachingModule, type CachingOptions } from 'nestjs-coherent-cache';
import { CatalogueModule } from './catalogue/catalogue.module.js';
import { CatalogueRepository } from './catalogue/catalogue.repository.js';
import { loadConfiguration } from './configuration.js';
import { DashboardModule } from './dashboard/dashboard.module.js';
import { LoneFleet } from './dashboard/lone-fleet.js';
import { HeldTransactions } from './status/held-transactions.js';
import { HitRatio } from './status/hit-ratio.js';
import { StatusController } from './status/status.controller.js';
import { TransactionsController } from './status/transactions.controller.js';

@Module({
  imports: [
    ConfigModule.forRoot({ isGlobal: true, ignoreEnvFile: true, load: [loadConfiguration] }),
    CachingModule.forRootAsync({
      inject: [ConfigService],
      useFactory: (config: ConfigService) => config.getOrThrow<CachingOptions>('caching'),
    }),
    CatalogueModule,
    DashboardModule.watching({
      imports: [CatalogueModule],
      inject: [HttpAdapterHost, CatalogueRepository],
      useFactory: (host: HttpAdapterHost, repository: CatalogueRepository) => new LoneFleet(host, repository),
    }),
  ],
  controllers: [StatusController, TransactionsController],
  providers: [HitRatio, HeldTransactions],
})
export class AppModule {}
