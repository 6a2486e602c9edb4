import { DataSource } from 'typeorm';
import {
  type Comment,
  entities,
  type Member,
  type Org,
  type Project,
  type Task,
  type User,
} from '../../../tracker/src/entities.js';
import { Chance } from './chance.js';

const ORGS = 20;

/** The database as plain objects. A row's ID is its place in its list, from 1. */
export class Rows {
  readonly orgs: Org[] = [];
  readonly users: User[] = [];
  readonly members: Member[] = [];
  readonly projects: Project[] = [];
  readonly tasks: Task[] = [];
  readonly comments: Comment[] = [];
  private readonly groups: Map<string, unknown[]> = new Map();

  /** A few large organisations and many small ones. */
  constructor(seed: number) {
    const chance = new Chance(seed);
    for (let orgId = 1; orgId <= ORGS; orgId++) {
      this.orgs.push({ id: orgId, name: `Organisation ${orgId}` });
      for (let count = 0; count < 5 + 45 / orgId; count++) {
        const userId = this.users.length + 1;
        this.users.push({ id: userId, name: `User ${userId}` });
        const member: Member = { orgId, userId, role: count === 0 ? 'admin' : count % 5 === 4 ? 'viewer' : 'editor' };
        this.members.push(member);
        this.membersOf(orgId).push(member);
      }
      for (let count = 0; count < 3 + 17 / orgId; count++) this.fillProject(orgId, chance);
    }
  }

  membersOf = (orgId: number): Member[] => this.group(`members ${orgId}`);
  projectsOf = (orgId: number): Project[] => this.group(`projects ${orgId}`);
  /** Newest first. */
  tasksOf = (projectId: number): Task[] => this.group(`tasks ${projectId}`);
  commentsOf = (taskId: number): Comment[] => this.group(`comments ${taskId}`);

  addTask(fields: Omit<Task, 'id'>): Task {
    const task = { id: this.tasks.length + 1, ...fields };
    this.tasks.push(task);
    this.tasksOf(task.projectId).unshift(task);
    return task;
  }

  addComment(fields: Omit<Comment, 'id'>): void {
    const comment = { id: this.comments.length + 1, ...fields };
    this.comments.push(comment);
    this.commentsOf(comment.taskId).push(comment);
  }

  async insertInto(url: string): Promise<void> {
    const database = await new DataSource({ type: 'postgres', url, entities, synchronize: true }).initialize();
    for (const table of ['orgs', 'users', 'members', 'projects', 'tasks', 'comments'] as const) {
      const rows = this[table];
      await database.query(`INSERT INTO ${table} SELECT * FROM json_populate_recordset(NULL::${table}, $1)`, [
        JSON.stringify(rows),
      ]);
      if (table !== 'members') await database.query(`SELECT setval('${table}_id_seq', $1)`, [rows.length]);
    }
    await database.query('VACUUM ANALYZE');
    await database.destroy();
  }

  private fillProject(orgId: number, chance: Chance): void {
    const project = { id: this.projects.length + 1, orgId, name: `Project ${this.projects.length + 1}` };
    this.projects.push(project);
    this.projectsOf(orgId).push(project);
    const someone = (): number => chance.any(this.membersOf(orgId)).userId;
    for (let left = 20 + chance.next() * 60; left > 0; left--) {
      const { id: taskId } = this.addTask({
        orgId,
        projectId: project.id,
        assigneeId: chance.next() < 0.8 ? someone() : null,
        title: `Task ${this.tasks.length + 1}, with a title of a usual length`,
        status: chance.weighted({ todo: 25, doing: 15, done: 60 }),
      });
      while (chance.next() < 0.6)
        this.addComment({ taskId, authorId: someone(), text: 'A comment of a sentence or two. '.repeat(3).trim() });
    }
  }

  private group<Row>(name: string): Row[] {
    if (!this.groups.has(name)) this.groups.set(name, []);
    return this.groups.get(name) as Row[];
  }
}
