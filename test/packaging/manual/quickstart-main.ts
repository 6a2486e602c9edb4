// The `dist/main.js` of the quickstart's app, with its users in PostgreSQL.
import { NestFactory } from '@nestjs/core';
import pg from 'pg';

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const database = {
  find: async (id: string) => (await pool.query('SELECT name FROM users WHERE id = $1', [id])).rows[0],
  rename: (id: string, name: string) => pool.query('UPDATE users SET name = $2 WHERE id = $1', [id, name]),
};
Object.assign(globalThis, { database });

const { AppModule } = await import(`${process.cwd()}/examples/quickstart-2.js`);
await (await NestFactory.create(AppModule)).listen(process.env.PORT!, '127.0.0.1');
console.log('Listening');
