// The worker shares this file, so it imports the subpath that loads no Nest.
import { defineCache } from 'nestjs-coherent-cache/standalone';
import type { Member, Role, Task } from '../entities.js';
import type { TaskFilter } from '../input.js';

export const taskCache = defineCache<Task, [orgId: number, id: number]>('tasks');
export const listCache = defineCache<Task[], [orgId: number, projectId: number, filter: TaskFilter]>('lists');
export const assignedCache = defineCache<Task[], [orgId: number, userId: number]>('assigned');
export const memberCache = defineCache<Member[], number>('members');

// The shared code fills these three.
export const roleCache = defineCache<Role, [orgId: number, userId: number]>('roles');
export const progressCache = defineCache<unknown, [orgId: number, projectId: number]>('progress');
export const workloadCache = defineCache<unknown, number>('workload');
