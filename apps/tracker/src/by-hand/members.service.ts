import { Inject, Injectable } from '@nestjs/common';
import { Cached, CacheEvict, CacheFactory } from 'nestjs-coherent-cache';
import type { Member, Role } from '../entities.js';
import { MembersService } from '../members.service.js';
import { memberCache, roleCache, workloadCache } from './caches.js';
import { tag } from './tags.js';

@Injectable()
export class CachedMembersService extends MembersService {
  @Inject() private readonly caches!: CacheFactory;

  @Cached({ cache: memberCache, key: (orgId: number) => orgId })
  override list(orgId: number): Promise<Member[]> {
    return super.list(orgId);
  }

  @CacheEvict({ cache: roleCache, key: (orgId: number, userId: number) => [orgId, userId] })
  @CacheEvict({ cache: memberCache, key: (orgId: number) => orgId })
  override setRole(orgId: number, userId: number, role: Role): Promise<void> {
    return super.setRole(orgId, userId, role);
  }

  @CacheEvict({ tags: (userId: number) => [tag.user(userId)] })
  override async rename(userId: number, name: string): Promise<void> {
    await super.rename(userId, name);
    // These show a whole organisation, which may have more users than an entry may have tags.
    const orgIds = (await this.members.findBy({ userId })).map(({ orgId }) => orgId);
    await this.caches.get(memberCache).removeMany(orgIds);
    await this.caches.get(workloadCache).removeMany(orgIds);
  }
}
