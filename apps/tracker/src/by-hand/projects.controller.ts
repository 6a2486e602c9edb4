import { Body, Controller, Delete, Get, HttpCode, Patch, Post } from '@nestjs/common';
import { CacheEvict, CacheResponse } from 'nestjs-coherent-cache';
import type { Project } from '../entities.js';
import { Id, naming } from '../input.js';
import { Needs, perOrg } from '../member.guard.js';
import { ProjectsService } from '../projects.service.js';
import { progressCache, workloadCache } from './caches.js';
import { tag } from './tags.js';

@Controller('orgs/:orgId/projects')
export class ProjectsController {
  constructor(private readonly projects: ProjectsService) {}

  // The handler reads no cached value, so the response needs a tag. Without Number, /orgs/01 would get another.
  @Get()
  @CacheResponse({ ...perOrg, tags: (request) => [tag.projectsOf(Number(request.params.orgId))] })
  listProjects(@Id('orgId') orgId: number): Promise<Project[]> {
    return this.projects.list(orgId);
  }

  @Post()
  @Needs('admin')
  @CacheEvict({ tags: (orgId: number) => [tag.projectsOf(orgId)] })
  createProject(@Id('orgId') orgId: number, @Body({ schema: naming }) { name }: { name: string }): Promise<Project> {
    return this.projects.create(orgId, name);
  }

  @Patch(':id')
  @Needs('admin')
  @HttpCode(204)
  @CacheEvict({ tags: (orgId: number, id: number) => [tag.projectsOf(orgId), tag.project(orgId, id)] })
  renameProject(
    @Id('orgId') orgId: number,
    @Id('id') id: number,
    @Body({ schema: naming }) { name }: { name: string },
  ): Promise<void> {
    return this.projects.rename(orgId, id, name);
  }

  // The database cascades to the project's tasks, so all that lists or counts them goes too.
  @Delete(':id')
  @Needs('admin')
  @HttpCode(204)
  @CacheEvict({
    tags: (orgId: number, id: number) => [tag.projectsOf(orgId), tag.project(orgId, id), tag.tasksOf(orgId, id)],
  })
  @CacheEvict({ cache: progressCache, key: (orgId: number, id: number) => [orgId, id] })
  @CacheEvict({ cache: workloadCache, key: (orgId: number) => orgId })
  deleteProject(@Id('orgId') orgId: number, @Id('id') id: number): Promise<void> {
    return this.projects.delete(orgId, id);
  }
}
