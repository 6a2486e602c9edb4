import { ANN, BOB, type Client, CY } from './tracker-client.js';

export type Request = Parameters<Client>;

export interface Write {
  readonly name: string;
  /** SQL that runs before anything is cached. */
  readonly given?: string;
  /** Without them, the write is the worker's. */
  readonly route?: string;
  readonly request?: Request;
  /** For each of its invalidations, the caches that are stale without it, and one path that differs in each. */
  readonly invalidations: Record<string, Record<string, string>>;
  /** Those that it makes because it shares code with another write. Nothing is stale without them. */
  readonly needless?: readonly string[];
}

/** Between them, these show all that the tracker caches of the seed's rows. */
export const READS: readonly Request[] = [
  ...[
    'members',
    'projects',
    'workload',
    'me/tasks',
    'tasks/1',
    'tasks/3',
    'projects/1/tasks',
    'projects/1/tasks?status=todo',
    'projects/1/tasks?status=doing',
    `projects/1/tasks?assigneeId=${ANN}`,
    'projects/2/tasks',
    'projects/1/progress',
    'projects/2/progress',
  ].map((page): Request => [ANN, `GET 1/${page}`]),
  [BOB, 'GET 1/me/tasks'],
  // This shows Bob's role and changes nothing: an editor gets a 400, and a viewer a 403.
  [BOB, 'PATCH 1/tasks/1', {}],
  [CY, 'GET 2/members'],
  [CY, 'GET 2/workload'],
];

export const WRITES: readonly Write[] = [
  {
    name: 'a new task',
    route: 'POST /orgs/:orgId/projects/:id/tasks',
    request: [ANN, 'POST 1/projects/2/tasks', { title: 'Chase the late payers', assigneeId: BOB }],
    invalidations: {
      'tag org:1:project:2:tasks': { lists: '[0].title' },
      'assigned [1,2]': { assigned: '[0].title' },
      'progress [1,2]': { progress: '[0].tasks' },
      'workload 1': { workload: '[1].tasks' },
    },
  },
  {
    name: 'a task that moves to another status and assignee',
    route: 'PATCH /orgs/:orgId/tasks/:id',
    request: [BOB, 'PATCH 1/tasks/1', { status: 'todo', assigneeId: ANN }],
    invalidations: {
      'tasks [1,1]': { tasks: 'status' },
      'tag org:1:project:1:tasks': { lists: '[1].status', assigned: '[0]' },
      'assigned [1,1]': { assigned: '[1]' },
      'progress [1,1]': { progress: '[0].tasks' },
      'workload 1': { workload: '[0].tasks' },
    },
  },
  {
    name: 'a task that is reopened',
    given: `UPDATE tasks SET status = 'done' WHERE id = 1`,
    route: 'PATCH /orgs/:orgId/tasks/:id',
    request: [ANN, 'PATCH 1/tasks/1', { status: 'doing' }],
    invalidations: {
      'tasks [1,1]': { tasks: 'status' },
      'tag org:1:project:1:tasks': { lists: '[1].status' },
      'assigned [1,2]': { assigned: '[0]' },
      'progress [1,1]': { progress: '[1].status' },
      'workload 1': { workload: '[1]' },
    },
  },
  {
    name: 'a comment',
    route: 'POST /orgs/:orgId/tasks/:id/comments',
    request: [BOB, 'POST 1/tasks/1/comments', { text: 'Will do.' }],
    invalidations: { 'tasks [1,1]': { tasks: 'comments[1]' } },
  },
  {
    name: 'a demotion',
    route: 'PATCH /orgs/:orgId/members/:id',
    request: [ANN, `PATCH 1/members/${BOB}`, { role: 'viewer' }],
    invalidations: { 'roles [1,2]': { roles: '' }, 'members 1': { members: '[1].role' } },
  },
  {
    name: 'a new name for a member of two organisations',
    given: `INSERT INTO members VALUES (2, 1, 'editor'); UPDATE tasks SET "assigneeId" = 1 WHERE id = 4`,
    route: 'PATCH /orgs/:orgId/me',
    request: [ANN, 'PATCH 1/me', { name: 'Anna' }],
    invalidations: {
      'tag user:1': { tasks: 'comments[0].author.name', lists: '[0].assignee.name' },
      'members 1': { members: '[0].user.name' },
      'members 2': { members: '[0].user.name' },
      'workload 1': { workload: '[0].name' },
      'workload 2': { workload: '[0].name' },
    },
  },
  {
    name: 'a new project',
    route: 'POST /orgs/:orgId/projects',
    request: [ANN, 'POST 1/projects', { name: 'Shop' }],
    invalidations: { 'tag org:1:projects': { pages: 'body[2]' } },
  },
  {
    name: 'a new name for a project',
    route: 'PATCH /orgs/:orgId/projects/:id',
    request: [ANN, 'PATCH 1/projects/1', { name: 'Shop' }],
    invalidations: {
      'tag org:1:projects': { pages: 'body[0].name' },
      'tag org:1:project:1': { tasks: 'project.name', assigned: '[0].project.name' },
    },
  },
  {
    name: 'a deleted project',
    route: 'DELETE /orgs/:orgId/projects/:id',
    request: [ANN, 'DELETE 1/projects/1'],
    invalidations: {
      'tag org:1:projects': { pages: 'body[0].name' },
      'tag org:1:project:1': { tasks: '' },
      'tag org:1:project:1:tasks': { lists: '[0]' },
      'progress [1,1]': { progress: '[0]' },
      'workload 1': { workload: '[1]' },
    },
  },
  {
    name: "the worker's run",
    given: `UPDATE members SET role = 'viewer' WHERE "userId" = 2`,
    invalidations: {
      'tasks [1,1]': { tasks: 'assignee' },
      'tag org:1:project:1:tasks': { lists: '[1].assignee', assigned: '[0]' },
      'workload 1': { workload: '[1]' },
    },
    needless: ['progress [1,1]'],
  },
];
