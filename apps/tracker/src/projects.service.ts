import { Injectable } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Repository } from 'typeorm';
import { Project } from './entities.js';
import { found } from './found.js';

@Injectable()
export class ProjectsService {
  constructor(@InjectRepository(Project) private readonly projects: Repository<Project>) {}

  list(orgId: number): Promise<Project[]> {
    return this.projects.find({ where: { orgId }, order: { id: 'ASC' } });
  }

  create(orgId: number, name: string): Promise<Project> {
    return this.projects.save({ orgId, name });
  }

  async rename(orgId: number, id: number, name: string): Promise<void> {
    found((await this.projects.update({ orgId, id }, { name })).affected, `project ${id}`);
  }

  /** The database cascades to its tasks and their comments. */
  async delete(orgId: number, id: number): Promise<void> {
    found((await this.projects.delete({ orgId, id })).affected, `project ${id}`);
  }
}
