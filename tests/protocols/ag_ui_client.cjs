// One thread in AG-UI's own client, which throws on any event that breaks the protocol.
// Each line of input is a turn, and each line of output is what the client made of it.
const { createInterface } = require("node:readline");
const { HttpAgent } = require("@ag-ui/client");

async function main() {
  const agents = {};
  for await (const line of createInterface({ input: process.stdin })) {
    const { url, token, thread, content, resume } = JSON.parse(line);
    const headers = { Authorization: `Bearer ${token}` };
    const agent = agents[token + thread] ??= new HttpAgent({ url, headers, threadId: thread });
    if (content) agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    const events = [];
    const thrown = await agent.runAgent({ resume }, { onEvent: ({ event }) => void events.push(event) })
      .then(() => null, String);
    console.log(JSON.stringify({ events, thrown, messages: agent.messages, interrupts: agent.pendingInterrupts }));
  }
}

main();
