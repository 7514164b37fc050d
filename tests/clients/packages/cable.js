// What the tests of both client packages drive: a way to the server that loses answers, or is cut.
// Usage: node cable.js URL. It prints its own URL. POST /lose, /cut and /mend steer it.
import { createServer, request } from "node:http";

let [toLose, isCut] = [0, false];
const server = createServer((asked, answer) => {
  if (!asked.url.startsWith("/v1/")) {
    [toLose, isCut] = [asked.url === "/lose" ? 1 : 0, asked.url === "/cut"];
    return answer.end();
  }
  if (isCut) return asked.socket.destroy();
  const isLost = toLose-- > 0;
  const onward = request(new URL(asked.url, process.argv[2]), { method: asked.method, headers: asked.headers }, (reply) => {
    if (isLost) return reply.resume().on("end", () => asked.socket.destroy());
    reply.pipe(answer.writeHead(reply.statusCode, reply.headers));
  });
  answer.on("close", () => onward.destroy());
  asked.pipe(onward.on("error", () => asked.socket.destroy()));
});
server.listen(0, "127.0.0.1", () => console.log(JSON.stringify({ url: `http://127.0.0.1:${server.address().port}` })));
