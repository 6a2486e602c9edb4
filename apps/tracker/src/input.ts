import { Param } from '@nestjs/common';
import { z } from 'zod';
import { ROLES, STATUSES } from './entities.js';

const id = z.int32().positive();
const text = z
  .string()
  .trim()
  .min(1)
  .max(2000)
  .refine((value) => !value.includes('\0'), 'PostgreSQL cannot store a NUL character');

export const idInText = z.string().regex(/^\d+$/, 'Expected a whole number').transform(Number).pipe(id);
export const Id = (name: string): ParameterDecorator => Param(name, { schema: idInText });

export const taskFilter = z.strictObject({
  status: z.enum(STATUSES).optional(),
  assigneeId: idInText.optional(),
  page: idInText.default(1),
});
export const newTask = z.strictObject({ title: text, assigneeId: id.nullable().optional() });
export const taskChange = newTask
  .extend({ status: z.enum(STATUSES) })
  .partial()
  .refine((change) => Object.keys(change).length > 0, 'Expected a title, a status or an assigneeId');
export const newComment = z.strictObject({ text });
export const naming = z.strictObject({ name: text });
export const roleChange = z.strictObject({ role: z.enum(ROLES) });

export type TaskFilter = z.infer<typeof taskFilter>;
export type NewTask = z.infer<typeof newTask>;
export type TaskChange = z.infer<typeof taskChange>;
