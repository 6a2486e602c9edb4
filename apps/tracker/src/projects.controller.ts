import { Body, Controller, Delete, Get, HttpCode, Patch, Post } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { CacheResponse } from 'nestjs-coherent-cache';
import { Repository } from 'typeorm';
import { Project } from './entities.js';
import { found } from './found.js';
import { Id, naming } from './input.js';
import { Needs, perOrg } from './member.guard.js';

@Controller('orgs/:orgId/projects')
export class ProjectsController {
  constructor(@InjectRepository(Project) private readonly projects: Repository<Project>) {}

  @Get()
  @CacheResponse(perOrg)
  listProjects(@Id('orgId') orgId: number): Promise<Project[]> {
    return this.projects.find({ where: { orgId }, order: { id: 'ASC' } });
  }

  @Post()
  @Needs('admin')
  createProject(@Id('orgId') orgId: number, @Body({ schema: naming }) { name }: { name: string }): Promise<Project> {
    return this.projects.save({ orgId, name });
  }

  @Patch(':id')
  @Needs('admin')
  @HttpCode(204)
  async renameProject(
    @Id('orgId') orgId: number,
    @Id('id') id: number,
    @Body({ schema: naming }) { name }: { name: string },
  ): Promise<void> {
    found((await this.projects.update({ orgId, id }, { name })).affected, `project ${id}`);
  }

  /** The database cascades to its tasks and their comments. */
  @Delete(':id')
  @Needs('admin')
  @HttpCode(204)
  async deleteProject(@Id('orgId') orgId: number, @Id('id') id: number): Promise<void> {
    found((await this.projects.delete({ orgId, id })).affected, `project ${id}`);
  }
}
