import { type Member, type Project, STATUSES } from '../../../tracker/src/entities.js';
import { Chance } from './chance.js';
import * as pages from './pages.js';
import { Rows } from './rows.js';

const WRITE_SHARE = 0.02;
const SETTLING = 3000;
const READS = { task: 30, list: 30, myTasks: 12, projects: 10, progress: 10, workload: 4, members: 4 };
const WRITES = { move: 35, comment: 30, create: 15, assign: 10, retitle: 7, renameProject: 1, renameMe: 1, setRole: 1 };

interface Caller {
  readonly orgId: number;
  readonly userId: number;
}

export type Read = Caller & pages.Page;

export interface Write extends Caller {
  readonly method: 'POST' | 'PATCH';
  readonly path: string;
  readonly body: { readonly assigneeId?: number; readonly [field: string]: unknown };
  apply(rows: Rows): void;
}

export type Request = Read | Write;

export const isWrite = (request: Request): request is Write => 'apply' in request;

/** The same for all who get the same answer. */
export const pageOf = ({ orgId, path, kind, userId }: Read): string =>
  `${orgId}/${path} ${kind === 'myTasks' ? userId : ''}`;

/**
 * Large organisations, their first projects and the newest tasks get most of the reads, and most of the writes too.
 * The warm-up stands for a time in service: each page of `history` reads once, and then the usual mix for a while.
 */
export function makeRequests(seed: number, history: number, count: number): { requests: Request[]; warmUp: number } {
  const rows = new Rows(seed);
  const chance = new Chance(seed + 1);
  const pickProject = (): Project => chance.skewed(rows.projectsOf(chance.skewed(rows.orgs).id));
  const earlier = new Map<string, Read>();
  for (let left = history; left > 0; left--) {
    const read = makeRead(rows, pickProject(), chance);
    earlier.set(pageOf(read), read);
  }
  const mix = Array.from({ length: SETTLING + count }, (_, index) => {
    if (chance.next() >= WRITE_SHARE) return makeRead(rows, pickProject(), chance);
    const write = makeWrite(rows, pickProject(), chance, `Written by request ${index}`);
    write.apply(rows);
    return write;
  });
  return { requests: [...earlier.values(), ...mix], warmUp: earlier.size + SETTLING };
}

function makeRead(rows: Rows, { id, orgId }: Project, chance: Chance): Read {
  const { userId } = chance.any(rows.membersOf(orgId));
  const makers = {
    task: () => pages.task(chance.skewed(rows.tasksOf(id)).id),
    list() {
      const filters = { none: {}, status: { status: chance.any(STATUSES) }, mine: { assigneeId: userId } };
      const filter = chance.weighted({ none: 50, status: 35, mine: 15 });
      const page = filter === 'mine' ? 1 : Number(chance.weighted({ '1': 85, '2': 12, '3': 3 }));
      return pages.list(id, { ...filters[filter], page });
    },
    myTasks: () => pages.myTasks(orgId, userId),
    projects: () => pages.projects(orgId),
    progress: () => pages.progress(id),
    workload: () => pages.workload(orgId),
    members: () => pages.members(orgId),
  };
  return { orgId, userId, ...makers[chance.weighted(READS)]() };
}

function makeWrite(now: Rows, { id: projectId, orgId }: Project, chance: Chance, text: string): Write {
  const members = now.membersOf(orgId);
  // Only those who never write change their role, so that a stale role cannot refuse a write and part the databases.
  const mayWrite = (_: Member, place: number): boolean => place % 5 !== 4;
  const { userId } = chance.any(members.filter(mayWrite));
  const guest = chance.any(members.filter((member, place) => !mayWrite(member, place)));
  const adminId = members[0]!.userId;
  const { userId: assigneeId } = chance.any(members);
  const task = chance.skewed(now.tasksOf(projectId));

  const patch = (by: number, path: string, body: Write['body'], rowOf: (rows: Rows) => object | undefined): Write => ({
    orgId,
    userId: by,
    method: 'PATCH',
    path,
    body,
    apply: (rows) => void Object.assign(rowOf(rows)!, body),
  });
  const patchTask = (body: Write['body']): Write =>
    patch(userId, `tasks/${task.id}`, body, (rows) => rows.tasks[task.id - 1]);
  const post = (path: string, body: Write['body'], apply: Write['apply']): Write => ({
    orgId,
    userId,
    method: 'POST',
    path,
    body,
    apply,
  });

  return {
    move: patchTask({ status: chance.any(STATUSES.filter((status) => status !== task.status)) }),
    assign: patchTask({ assigneeId }),
    retitle: patchTask({ title: text }),
    comment: post(`tasks/${task.id}/comments`, { text }, (rows) =>
      rows.addComment({ taskId: task.id, authorId: userId, text }),
    ),
    create: post(`projects/${projectId}/tasks`, { title: text, assigneeId }, (rows) =>
      rows.addTask({ orgId, projectId, assigneeId, title: text, status: 'todo' }),
    ),
    renameProject: patch(adminId, `projects/${projectId}`, { name: text }, (rows) => rows.projects[projectId - 1]),
    renameMe: patch(userId, 'me', { name: text }, (rows) => rows.users[userId - 1]),
    setRole: patch(
      adminId,
      `members/${guest.userId}`,
      { role: guest.role === 'viewer' ? 'editor' : 'viewer' },
      (rows) => rows.members[guest.userId - 1],
    ),
  }[chance.weighted(WRITES)];
}
