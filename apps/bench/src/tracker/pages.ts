// What the tracker has to answer, worked out with no database. The run without a cache checks it.
import { STATUSES, type Task } from '../../../tracker/src/entities.js';
import type { TaskFilter } from '../../../tracker/src/input.js';
import type { Rows } from './rows.js';

const PAGE_SIZE = 20;

/** Each thing that the tracker caches is loaded by one query, which this tells from the others. */
export const QUERIES = {
  task: /JOIN "comments"/,
  list: /^SELECT "task"\."id"/,
  myTasks: /^(?!.*"comments").*JOIN "projects"/,
  projects: /^SELECT "Project"/,
  progress: /GROUP BY "task"\."status"/,
  workload: /GROUP BY "assignee"/,
  members: /FROM "members" .*JOIN/,
  role: /FROM "members" "Member" WHERE/,
};
export type Kind = keyof typeof QUERIES;

export interface Page {
  readonly kind: Kind;
  /** Beneath the organisation. */
  readonly path: string;
  /** `undefined` is a 404. */
  answer(rows: Rows): unknown;
}

const userOf = (rows: Rows, id: number | null): object | null => (id === null ? null : rows.users[id - 1]!);
const openTasksOf = (rows: Rows, orgId: number): Task[] =>
  rows.projectsOf(orgId).flatMap(({ id }) => rows.tasksOf(id).filter(({ status }) => status !== 'done'));

export const task = (id: number): Page => ({
  kind: 'task',
  path: `tasks/${id}`,
  answer(rows) {
    const row = rows.tasks[id - 1];
    if (!row) return undefined;
    const comments = rows.commentsOf(id).map((comment) => ({ ...comment, author: userOf(rows, comment.authorId) }));
    return { ...row, project: rows.projects[row.projectId - 1], assignee: userOf(rows, row.assigneeId), comments };
  },
});

export const list = (projectId: number, { page, ...filter }: TaskFilter): Page => ({
  kind: 'list',
  path: `projects/${projectId}/tasks?${Object.entries({ ...filter, page })
    .map((pair) => pair.join('='))
    .join('&')}`,
  answer: (rows) =>
    rows
      .tasksOf(projectId)
      .filter((row) => Object.entries(filter).every(([column, value]) => row[column as keyof Task] === value))
      .slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE)
      .map((row) => ({ ...row, assignee: userOf(rows, row.assigneeId) })),
});

export const myTasks = (orgId: number, userId: number): Page => ({
  kind: 'myTasks',
  path: 'me/tasks',
  answer: (rows) =>
    openTasksOf(rows, orgId)
      .filter(({ assigneeId }) => assigneeId === userId)
      .sort((a, b) => b.id - a.id)
      .map((row) => ({ ...row, project: rows.projects[row.projectId - 1] })),
});

export const projects = (orgId: number): Page => ({
  kind: 'projects',
  path: 'projects',
  answer: (rows) => rows.projectsOf(orgId),
});

export const progress = (projectId: number): Page => ({
  kind: 'progress',
  path: `projects/${projectId}/progress`,
  answer: (rows) =>
    STATUSES.map((status) => ({
      status,
      tasks: rows.tasksOf(projectId).filter((row) => row.status === status).length,
    })).filter(({ tasks }) => tasks > 0),
});

export const workload = (orgId: number): Page => ({
  kind: 'workload',
  path: 'workload',
  answer(rows) {
    const open = openTasksOf(rows, orgId);
    return rows
      .membersOf(orgId)
      .map(({ userId }) => ({ ...userOf(rows, userId), tasks: open.filter((row) => row.assigneeId === userId).length }))
      .filter(({ tasks }) => tasks > 0);
  },
});

export const members = (orgId: number): Page => ({
  kind: 'members',
  path: 'members',
  answer: (rows) => rows.membersOf(orgId).map((member) => ({ ...member, user: userOf(rows, member.userId) })),
});
