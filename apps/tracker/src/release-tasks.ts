import type { EntityManager } from 'typeorm';
import { Task } from './entities.js';

export type TaskPlace = Pick<Task, 'id' | 'orgId' | 'projectId' | 'assigneeId'>;

/** A viewer cannot work on a task, so the open tasks of viewers lose their assignee. */
export async function releaseTasks(manager: EntityManager): Promise<TaskPlace[]> {
  const { raw } = await manager
    .createQueryBuilder()
    .update(Task)
    .set({ assigneeId: null })
    .where(`status <> 'done'`)
    .andWhere(`("orgId", "assigneeId") IN (SELECT "orgId", "userId" FROM members WHERE role = 'viewer')`)
    .returning(['id', 'orgId', 'projectId', 'assigneeId'])
    .execute();
  return raw as TaskPlace[];
}
