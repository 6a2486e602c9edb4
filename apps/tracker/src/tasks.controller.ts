import { Body, Controller, Get, HttpCode, Patch, Post, Query } from '@nestjs/common';
import { CacheResponse } from 'nestjs-coherent-cache';
import type { Comment, Task } from './entities.js';
import {
  Id,
  newComment,
  newTask,
  type NewTask,
  taskChange,
  type TaskChange,
  taskFilter,
  type TaskFilter,
} from './input.js';
import { Needs, perOrg, perUser, UserId } from './member.guard.js';
import { TasksService } from './tasks.service.js';

@Controller('orgs/:orgId')
export class TasksController {
  constructor(private readonly tasks: TasksService) {}

  @Get('tasks/:id')
  @CacheResponse(perOrg)
  showTask(@Id('orgId') orgId: number, @Id('id') id: number): Promise<Task> {
    return this.tasks.find(orgId, id);
  }

  @Get('projects/:id/tasks')
  @CacheResponse(perOrg)
  listTasks(
    @Id('orgId') orgId: number,
    @Id('id') projectId: number,
    @Query({ schema: taskFilter }) filter: TaskFilter,
  ): Promise<Task[]> {
    return this.tasks.list(orgId, projectId, filter);
  }

  @Get('me/tasks')
  @CacheResponse(perUser)
  myTasks(@Id('orgId') orgId: number, @UserId() userId: number): Promise<Task[]> {
    return this.tasks.openFor(orgId, userId);
  }

  @Post('projects/:id/tasks')
  @Needs('editor')
  createTask(
    @Id('orgId') orgId: number,
    @Id('id') projectId: number,
    @Body({ schema: newTask }) task: NewTask,
  ): Promise<Task> {
    return this.tasks.create(orgId, projectId, task);
  }

  @Patch('tasks/:id')
  @Needs('editor')
  @HttpCode(204)
  updateTask(
    @Id('orgId') orgId: number,
    @Id('id') id: number,
    @Body({ schema: taskChange }) change: TaskChange,
  ): Promise<void> {
    return this.tasks.update(orgId, id, change);
  }

  @Post('tasks/:id/comments')
  @Needs('editor')
  addComment(
    @Id('orgId') orgId: number,
    @Id('id') taskId: number,
    @UserId() userId: number,
    @Body({ schema: newComment }) { text }: { text: string },
  ): Promise<Comment> {
    return this.tasks.comment(orgId, taskId, userId, text);
  }
}
