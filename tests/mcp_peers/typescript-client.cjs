// A client on either generation of the official TypeScript SDK. Each line in is a command, and each line out its answer.
const { createInterface } = require('node:readline');

const options = JSON.parse(process.argv[2]);
const first = options.sdk === 'typescript-1';
const { Client, StreamableHTTPClientTransport } = first
  ? { ...require('@modelcontextprotocol/sdk/client/index.js'), ...require('@modelcontextprotocol/sdk/client/streamableHttp.js') }
  : require('@modelcontextprotocol/client');

let client, tasks;
const commands = {
  async connect({ url, key }) {
    await client?.close();
    tasks = options.tasks && new (require('@modelcontextprotocol/client/ext/tasks').TasksClientExtension)();
    const settings = first ? {} : { versionNegotiation: { mode: options.modern ? 'auto' : 'legacy' }, extensions: tasks ? [tasks] : [] };
    client = new Client({ name: 'peer', version: '1.0.0' }, settings);
    const requestInit = { headers: { Authorization: `Bearer ${key}` } };
    const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit });
    await client.connect(transport);
    return transport.protocolVersion;
  },
  tools: async () => (await client.listTools()).tools,
  call({ seconds, ...call }) {
    const limit = { timeout: seconds * 1000 };
    return first ? client.callTool(call, undefined, limit) : (tasks || client).callTool(call, limit);
  },
  get: ({ task }) => tasks.get(task),
  wait: ({ task }) => tasks.waitFor(task, { pollIntervalMs: 100, signal: AbortSignal.timeout(40000) }),
  cancel: ({ task }) => tasks.cancel(task),
};

(async () => {
  for await (const line of createInterface({ input: process.stdin })) {
    const { command, ...given } = JSON.parse(line);
    const answer = await commands[command](given).then(
      (value) => ({ value: value ?? null }),
      (error) => ({ error: String(error), code: error.code }),
    );
    console.log(JSON.stringify(answer));
  }
})();
