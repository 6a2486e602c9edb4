export const [ANN, BOB, CY] = [1, 2, 3] as const;

/** A request is a method and what follows `/orgs/`, as in `GET 1/tasks/3`. */
export type Client = (
  user: unknown,
  request: string,
  body?: object,
) => Promise<{ status: number; body: any; isHit: boolean | undefined }>;

export function clientOf(url: string): Client {
  return async (user, request, body) => {
    const [method, path] = request.split(' ');
    const headers = { 'x-user': String(user), ...(body && { 'content-type': 'application/json' }) };
    const response = await fetch(`${url}/orgs/${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    const isHit = response.headers.get('cache-status')?.split('; ').includes('hit');
    return { status: response.status, body: text && JSON.parse(text), isHit };
  };
}
