import type { Caching } from 'nestjs-coherent-cache';
import type { TaskPlace } from '../release-tasks.js';
import { assignedCache, progressCache, workloadCache } from './caches.js';
import { tag } from './tags.js';

/** Drops each list and count that a task may have joined or left. Pass the task as it is after the write. */
export async function invalidateLists(caches: Caching, { orgId, projectId, assigneeId }: TaskPlace): Promise<void> {
  await Promise.all([
    // Every filter and page of the project, and the list of whoever had the task before.
    caches.invalidateTag(tag.tasksOf(orgId, projectId)),
    // The new assignee's list lacks that tag if this is their first task in the project.
    assigneeId && caches.get(assignedCache).remove([orgId, assigneeId]),
    caches.get(progressCache).remove([orgId, projectId]),
    caches.get(workloadCache).remove(orgId),
  ]);
}
