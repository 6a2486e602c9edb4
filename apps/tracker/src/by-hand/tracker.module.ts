import { Module, StandardSchemaValidationPipe } from '@nestjs/common';
import { APP_GUARD, APP_PIPE } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { CachingModule } from 'nestjs-coherent-cache';
import { entities } from '../entities.js';
import { MemberGuard } from '../member.guard.js';
import { MembersController } from '../members.controller.js';
import { MembersService } from '../members.service.js';
import { ProjectsService } from '../projects.service.js';
import { ReportsController } from '../reports.controller.js';
import { TasksController } from '../tasks.controller.js';
import { TasksService } from '../tasks.service.js';
import * as caches from './caches.js';
import { CachedMembersService } from './members.service.js';
import { ProjectsController } from './projects.controller.js';
import { CachedTasksService } from './tasks.service.js';

@Module({
  imports: [TypeOrmModule.forFeature(entities), CachingModule.forFeature('pages', ...Object.values(caches))],
  controllers: [MembersController, ProjectsController, TasksController, ReportsController],
  providers: [
    { provide: MembersService, useClass: CachedMembersService },
    ProjectsService,
    { provide: TasksService, useClass: CachedTasksService },
    { provide: APP_GUARD, useClass: MemberGuard },
    { provide: APP_PIPE, useValue: new StandardSchemaValidationPipe() },
  ],
})
export class TrackerModule {}
