import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { BadDelivery, changed } from "./delivery.js";
import { openStore } from "./store.js";

const store = openStore(process.env.DATABASE ?? "depot.db");

async function answer(request) {
  if (request.url === "/deliveries") {
    if (request.method === "GET") return [200, store.all()];
    if (request.method === "POST") return [201, store.add(changed({}, await json(request)))];
  }
  const id = Number(request.url.match(/^\/deliveries\/(\d+)$/)?.[1]);
  if (store.get(id) && request.method === "GET") return [200, store.get(id)];
  if (store.get(id) && request.method === "PATCH") {
    const changes = await json(request);
    return [200, store.replace(changed(store.get(id), changes))];
  }
  return [404, { error: "not found" }];
}

const server = createServer(async (request, response) => {
  const [status, body] = await answer(request).catch((error) => [
    error instanceof BadDelivery || error instanceof SyntaxError ? 400 : 500,
    { error: error.message },
  ]);
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
});

server.listen(Number(process.env.PORT ?? 8080), "127.0.0.1", () => {
  console.log(`listening on http://127.0.0.1:${server.address().port}`);
});
