import { Injectable } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Not, Repository } from 'typeorm';
import { Comment, Project, Task } from './entities.js';
import { found } from './found.js';
import type { NewTask, TaskChange, TaskFilter } from './input.js';
import { MembersService } from './members.service.js';

const PAGE_SIZE = 20;

@Injectable()
export class TasksService {
  constructor(
    @InjectRepository(Task) protected readonly tasks: Repository<Task>,
    @InjectRepository(Project) private readonly projects: Repository<Project>,
    @InjectRepository(Comment) private readonly comments: Repository<Comment>,
    private readonly members: MembersService,
  ) {}

  async find(orgId: number, id: number): Promise<Task> {
    const [task] = await this.tasks.find({
      where: { orgId, id },
      relations: { project: true, assignee: true, comments: { author: true } },
      order: { comments: { id: 'ASC' } },
    });
    return found(task, `task ${id}`);
  }

  list(orgId: number, projectId: number, { page, ...filter }: TaskFilter): Promise<Task[]> {
    return this.tasks
      .createQueryBuilder('task')
      .leftJoinAndSelect('task.assignee', 'assignee')
      .where({ orgId, projectId, ...filter })
      .orderBy('task.id', 'DESC')
      .offset((page - 1) * PAGE_SIZE)
      .limit(PAGE_SIZE)
      .getMany();
  }

  openFor(orgId: number, assigneeId: number): Promise<Task[]> {
    return this.tasks.find({
      where: { orgId, assigneeId, status: Not('done') },
      relations: { project: true },
      order: { id: 'DESC' },
    });
  }

  async create(orgId: number, projectId: number, task: NewTask): Promise<Task> {
    found(await this.projects.existsBy({ orgId, id: projectId }), `project ${projectId}`);
    await this.checkAssignee(orgId, task);
    return this.tasks.save({ ...task, orgId, projectId });
  }

  async update(orgId: number, id: number, change: TaskChange): Promise<void> {
    await this.checkAssignee(orgId, change);
    found((await this.tasks.update({ orgId, id }, change)).affected, `task ${id}`);
  }

  async comment(orgId: number, taskId: number, authorId: number, text: string): Promise<Comment> {
    found(await this.tasks.existsBy({ orgId, id: taskId }), `task ${taskId}`);
    return this.comments.save({ taskId, authorId, text });
  }

  private async checkAssignee(orgId: number, { assigneeId }: TaskChange): Promise<void> {
    if (assigneeId) found(await this.members.roleOf(orgId, assigneeId), `member ${assigneeId}`);
  }
}
