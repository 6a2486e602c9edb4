import { Body, Controller, Delete, Get, HttpCode, Patch, Post } from '@nestjs/common';
import { CacheResponse } from 'nestjs-coherent-cache';
import type { Project } from './entities.js';
import { Id, naming } from './input.js';
import { Needs, perOrg } from './member.guard.js';
import { ProjectsService } from './projects.service.js';

@Controller('orgs/:orgId/projects')
export class ProjectsController {
  constructor(private readonly projects: ProjectsService) {}

  @Get()
  @CacheResponse(perOrg)
  listProjects(@Id('orgId') orgId: number): Promise<Project[]> {
    return this.projects.list(orgId);
  }

  @Post()
  @Needs('admin')
  createProject(@Id('orgId') orgId: number, @Body({ schema: naming }) { name }: { name: string }): Promise<Project> {
    return this.projects.create(orgId, name);
  }

  @Patch(':id')
  @Needs('admin')
  @HttpCode(204)
  renameProject(
    @Id('orgId') orgId: number,
    @Id('id') id: number,
    @Body({ schema: naming }) { name }: { name: string },
  ): Promise<void> {
    return this.projects.rename(orgId, id, name);
  }

  @Delete(':id')
  @Needs('admin')
  @HttpCode(204)
  deleteProject(@Id('orgId') orgId: number, @Id('id') id: number): Promise<void> {
    return this.projects.delete(orgId, id);
  }
}
