import { Controller, Get } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Cache, InjectCache } from 'nestjs-coherent-cache';
import { Not, Repository } from 'typeorm';
import { type Status, Task } from './entities.js';
import { Id } from './input.js';

@Controller('orgs/:orgId')
export class ReportsController {
  constructor(
    @InjectRepository(Task) private readonly tasks: Repository<Task>,
    @InjectCache('progress') private readonly progress: Cache<{ status: Status; tasks: number }[]>,
    @InjectCache('workload') private readonly workload: Cache<{ id: number; name: string; tasks: number }[]>,
  ) {}

  /** A project's tasks in each status. */
  @Get('projects/:id/progress')
  showProgress(@Id('orgId') orgId: number, @Id('id') projectId: number): Promise<unknown> {
    return this.progress.getOrAdd([orgId, projectId], () =>
      this.tasks
        .createQueryBuilder('task')
        .select(['task.status AS status', 'count(*)::int AS tasks'])
        .where({ orgId, projectId })
        .groupBy('task.status')
        .orderBy('task.status')
        .getRawMany(),
    );
  }

  /** Each member's open tasks. */
  @Get('workload')
  showWorkload(@Id('orgId') orgId: number): Promise<unknown> {
    return this.workload.getOrAdd(orgId, () =>
      this.tasks
        .createQueryBuilder('task')
        .innerJoin('task.assignee', 'assignee')
        .select(['assignee.id AS id', 'assignee.name AS name', 'count(*)::int AS tasks'])
        .where({ orgId, status: Not('done') })
        .groupBy('assignee.id')
        .orderBy('assignee.id')
        .getRawMany(),
    );
  }
}
