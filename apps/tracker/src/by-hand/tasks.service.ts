import { Inject, Injectable } from '@nestjs/common';
import { Cached, CacheEvict, CacheFactory } from 'nestjs-coherent-cache';
import type { Comment, Task } from '../entities.js';
import type { NewTask, TaskChange, TaskFilter } from '../input.js';
import { TasksService } from '../tasks.service.js';
import { assignedCache, listCache, taskCache } from './caches.js';
import { invalidateLists } from './invalidate-lists.js';
import { tag, userTags } from './tags.js';

/** The routes need no tags: a response goes with the cached values that its handler read. */
@Injectable()
export class CachedTasksService extends TasksService {
  @Inject() private readonly caches!: CacheFactory;

  @Cached({
    cache: taskCache,
    key: (orgId: number, id: number) => [orgId, id],
    resultTags: ({ orgId, projectId, assigneeId, comments = [] }: Task) => [
      tag.project(orgId, projectId),
      ...userTags([assigneeId, ...comments.map(({ authorId }) => authorId)]),
    ],
  })
  override find(orgId: number, id: number): Promise<Task> {
    return super.find(orgId, id);
  }

  @Cached({
    cache: listCache,
    key: (orgId: number, projectId: number, filter: TaskFilter) => [orgId, projectId, filter],
    tags: (orgId: number, projectId: number) => [tag.tasksOf(orgId, projectId)],
    resultTags: (tasks: Task[]) => userTags(tasks.map(({ assigneeId }) => assigneeId)),
  })
  override list(orgId: number, projectId: number, filter: TaskFilter): Promise<Task[]> {
    return super.list(orgId, projectId, filter);
  }

  @Cached({
    cache: assignedCache,
    key: (orgId: number, assigneeId: number) => [orgId, assigneeId],
    resultTags: (tasks: Task[], orgId: number) => {
      const projectIds = new Set(tasks.map(({ projectId }) => projectId));
      return [...projectIds].flatMap((id) => [tag.project(orgId, id), tag.tasksOf(orgId, id)]);
    },
  })
  override openFor(orgId: number, assigneeId: number): Promise<Task[]> {
    return super.openFor(orgId, assigneeId);
  }

  override async create(orgId: number, projectId: number, task: NewTask): Promise<Task> {
    const created = await super.create(orgId, projectId, task);
    await invalidateLists(this.caches, created);
    return created;
  }

  @CacheEvict({ cache: taskCache, key: (orgId: number, id: number) => [orgId, id] })
  override async update(orgId: number, id: number, change: TaskChange): Promise<void> {
    await super.update(orgId, id, change);
    // The change does not name the project, nor the assignee of a task that is reopened.
    const task = await this.tasks.findOneBy({ id });
    if (task) await invalidateLists(this.caches, task);
  }

  @CacheEvict({ cache: taskCache, key: (orgId: number, taskId: number) => [orgId, taskId] })
  override comment(orgId: number, taskId: number, authorId: number, text: string): Promise<Comment> {
    return super.comment(orgId, taskId, authorId, text);
  }
}
