import { Column, Entity, Index, ManyToOne, OneToMany, PrimaryColumn, PrimaryGeneratedColumn } from 'typeorm';

export const ROLES = ['viewer', 'editor', 'admin'] as const;
export type Role = (typeof ROLES)[number];
export const STATUSES = ['todo', 'doing', 'done'] as const;
export type Status = (typeof STATUSES)[number];

/** A tenant. */
@Entity('orgs')
export class Org {
  @PrimaryGeneratedColumn() id!: number;
  @Column() name!: string;
}

@Entity('users')
export class User {
  @PrimaryGeneratedColumn() id!: number;
  @Column() name!: string;
}

@Entity('members')
export class Member {
  @PrimaryColumn() orgId!: number;
  @PrimaryColumn() userId!: number;
  @Column('enum', { enum: ROLES }) role!: Role;

  @ManyToOne(() => Org, { onDelete: 'CASCADE' }) org?: Org;
  @ManyToOne(() => User, { onDelete: 'CASCADE' }) user?: User;
}

@Entity('projects')
export class Project {
  @PrimaryGeneratedColumn() id!: number;
  @Column() @Index() orgId!: number;
  @Column() name!: string;

  @ManyToOne(() => Org, { onDelete: 'CASCADE' }) org?: Org;
}

@Entity('tasks')
@Index(['projectId', 'status'])
@Index(['projectId', 'assigneeId'])
export class Task {
  @PrimaryGeneratedColumn() id!: number;
  @Column() @Index() orgId!: number;
  @Column() projectId!: number;
  @Column('int', { nullable: true }) @Index() assigneeId!: number | null;
  @Column() title!: string;
  @Column('enum', { enum: STATUSES, default: 'todo' }) status!: Status;

  @ManyToOne(() => Org, { onDelete: 'CASCADE' }) org?: Org;
  @ManyToOne(() => Project, { onDelete: 'CASCADE' }) project?: Project;
  @ManyToOne(() => User, { onDelete: 'SET NULL' }) assignee?: User | null;
  @OneToMany(() => Comment, (comment) => comment.task) comments?: Comment[];
}

@Entity('comments')
export class Comment {
  @PrimaryGeneratedColumn() id!: number;
  @Column() @Index() taskId!: number;
  @Column() authorId!: number;
  @Column() text!: string;

  @ManyToOne(() => Task, { onDelete: 'CASCADE' }) task?: Task;
  @ManyToOne(() => User, { onDelete: 'CASCADE' }) author?: User;
}

export const entities = [Org, User, Member, Project, Task, Comment];
