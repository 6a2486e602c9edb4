import { Body, Controller, Get, HttpCode, Post } from '@nestjs/common';
import { z } from 'zod';
import { priceSchema } from '../catalogue/product.js';
import { DashboardService, type DashboardState } from './dashboard.service.js';

const editSchema = z.strictObject({ replica: z.string(), priceCents: priceSchema });

@Controller('dashboard')
export class DashboardController {
  constructor(private readonly dashboard: DashboardService) {}

  @Get()
  state(): Promise<DashboardState> {
    return this.dashboard.state();
  }

  @Post('price')
  @HttpCode(204)
  editPrice(@Body({ schema: editSchema }) { replica, priceCents }: z.infer<typeof editSchema>): Promise<void> {
    return this.dashboard.editPrice(replica, priceCents);
  }

  @Post('stampede')
  @HttpCode(204)
  stampede(): Promise<void> {
    return this.dashboard.stampede();
  }
}
