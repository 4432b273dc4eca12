// A game server in Node.js that gives its two players voice. Bob walks in a circle around Ann.
//   node host.mjs engine-voip relay --listen 127.0.0.1:27970 --state-dir voice
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const [program = "engine-voip", ...options] = process.argv.slice(2);
const relay = spawn(program, [...(options.length ? options : ["relay"]), "--bridge"], {
  stdio: ["pipe", "pipe", "inherit"],
});
relay.on("exit", (status) => process.exit(status ?? 1)); // The relay, in turn, ends when this process does.
const send = (message) => relay.stdin.write(JSON.stringify(message) + "\n");

createInterface({ input: relay.stdout }).on("line", (line) => {
  const message = JSON.parse(line);
  if (message.op === "ready") start();
  // A real game sends the ticket to that player over its own connection.
  if (message.op === "ticket") console.log(`${message.player}: engine-voip connect --ticket ${message.ticket}`);
  if (message.op === "event") console.log(message.player, message.event);
  if (message.op === "error") console.error(`line ${message.line}: ${message.reason}`);
});

function start() {
  for (const player of ["ann", "bob"]) {
    send({ op: "join", player, name: player, room: "yard" });
    send({ op: "ticket", player });
  }
  setInterval(() => {
    const angle = Date.now() / 2000;
    const ann = { player: "ann", position: [0, 0, 0], yaw: 0 };
    const bob = { player: "bob", position: [8 * Math.cos(angle), 8 * Math.sin(angle), 0] };
    send({ op: "update", players: [ann, bob] });
  }, 100);
}
