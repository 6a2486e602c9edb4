import {
  type CanActivate,
  createParamDecorator,
  type ExecutionContext,
  ForbiddenException,
  Injectable,
  UnauthorizedException,
} from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import type { CacheRequest } from 'nestjs-coherent-cache';
import { type Role, ROLES } from './entities.js';
import { idInText } from './input.js';
import { MembersService } from './members.service.js';

type MemberRequest = CacheRequest & { userId?: number };

/** The least role for a route. Default: `viewer`. */
export const Needs = Reflector.createDecorator<Role>();
export const UserId = createParamDecorator((_, context) => context.switchToHttp().getRequest<MemberRequest>().userId);

/** Who shares a cached response. The guard runs on hits too. */
export const perOrg = { cache: 'pages', scope: (request: MemberRequest) => request.params.orgId };
export const perUser = { cache: 'pages', scope: (request: MemberRequest) => request.userId };

@Injectable()
export class MemberGuard implements CanActivate {
  constructor(
    private readonly members: MembersService,
    private readonly reflector: Reflector,
  ) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const request = context.switchToHttp().getRequest<MemberRequest>();
    // A real app would check a session or a token here.
    request.userId = idInText.safeParse(request.headers['x-user']).data;
    if (!request.userId) throw new UnauthorizedException('Send the ID of a user in the header x-user.');

    const orgId = idInText.safeParse(request.params.orgId).data;
    const role = orgId && (await this.members.roleOf(orgId, request.userId));
    if (!role) throw new ForbiddenException('You are not a member of this organisation.');
    const needed = this.reflector.get(Needs, context.getHandler()) ?? 'viewer';
    if (ROLES.indexOf(role) < ROLES.indexOf(needed)) throw new ForbiddenException(`This needs the role ${needed}.`);
    return true;
  }
}
