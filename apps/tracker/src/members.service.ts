import { Injectable } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Cached } from 'nestjs-coherent-cache';
import { Repository } from 'typeorm';
import { Member, type Role, User } from './entities.js';
import { found } from './found.js';

@Injectable()
export class MembersService {
  constructor(
    @InjectRepository(Member) protected readonly members: Repository<Member>,
    @InjectRepository(User) private readonly users: Repository<User>,
  ) {}

  @Cached({ cache: 'roles', key: (orgId: number, userId: number) => [orgId, userId] })
  async roleOf(orgId: number, userId: number): Promise<Role | undefined> {
    return (await this.members.findOneBy({ orgId, userId }))?.role;
  }

  list(orgId: number): Promise<Member[]> {
    return this.members.find({ where: { orgId }, relations: { user: true }, order: { userId: 'ASC' } });
  }

  async setRole(orgId: number, userId: number, role: Role): Promise<void> {
    found((await this.members.update({ orgId, userId }, { role })).affected, `member ${userId}`);
  }

  async rename(userId: number, name: string): Promise<void> {
    await this.users.update(userId, { name });
  }
}
