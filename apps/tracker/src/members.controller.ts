import { Body, Controller, Get, HttpCode, Patch } from '@nestjs/common';
import { CacheResponse } from 'nestjs-coherent-cache';
import type { Member, Role } from './entities.js';
import { Id, naming, roleChange } from './input.js';
import { Needs, perOrg, UserId } from './member.guard.js';
import { MembersService } from './members.service.js';

@Controller('orgs/:orgId')
export class MembersController {
  constructor(private readonly members: MembersService) {}

  @Get('members')
  @CacheResponse(perOrg)
  listMembers(@Id('orgId') orgId: number): Promise<Member[]> {
    return this.members.list(orgId);
  }

  @Patch('members/:id')
  @Needs('admin')
  @HttpCode(204)
  setRole(
    @Id('orgId') orgId: number,
    @Id('id') id: number,
    @Body({ schema: roleChange }) { role }: { role: Role },
  ): Promise<void> {
    return this.members.setRole(orgId, id, role);
  }

  @Patch('me')
  @HttpCode(204)
  renameMe(@UserId() userId: number, @Body({ schema: naming }) { name }: { name: string }): Promise<void> {
    return this.members.rename(userId, name);
  }
}
