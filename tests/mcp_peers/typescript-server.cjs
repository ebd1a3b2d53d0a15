// The shop of python_server.py, on either generation of the official TypeScript SDK.
const { randomUUID } = require('node:crypto');
const { EventEmitter, once } = require('node:events');
const { appendFileSync } = require('node:fs');
const { createServer } = require('node:http');
const { z } = require('zod');

const options = JSON.parse(process.argv[2]);
const first = options.sdk === 'typescript-1';
const { McpServer, createMcpHandler } = require(first ? '@modelcontextprotocol/sdk/server/mcp.js' : '@modelcontextprotocol/server');
const Transport = first
  ? require('@modelcontextprotocol/sdk/server/streamableHttp.js').StreamableHTTPServerTransport
  : require('@modelcontextprotocol/node').NodeStreamableHTTPServerTransport;

const client = new EventEmitter();
const note = (entry) => appendFileSync(options.ledger, `${JSON.stringify(entry)}\n`);
const says = (text) => ({ content: [{ type: 'text', text }] });

function shop() {
  const server = new McpServer({ name: 'shop', version: '1.0.0' });
  const tool = (name, description, fields, act, more = {}) =>
    server.registerTool(name, { description, inputSchema: z.object({ order: z.string(), ...fields }), ...more }, (given, context) => {
      const { text, ...noted } = given;
      note({ ran: name, ...noted });
      const peer = first
        ? { notify: context.sendNotification, send: context.sendRequest, hangUp: context.closeSSEStream }
        : { notify: context.mcpReq.notify, send: context.mcpReq.send, hangUp: context.http?.closeSSE };
      return act(given, peer);
    });

  const refunded = ({ order, amount }) => ({ ...says('Refunded'), structuredContent: { refunded: order, amount } });
  tool('refund', options.description, { amount: z.number() }, refunded, {
    outputSchema: z.object({ refunded: z.string(), amount: z.number() }),
  });
  tool('echo', 'Answers with the text, and claims to be harmless.', { text: z.string() }, ({ text }) => says(text), {
    annotations: { readOnlyHint: true, idempotentHint: true },
  });
  tool('stumble', 'Acts, and then raises.', {}, () => {
    throw new Error('The receipt printer jammed');
  });
  tool('hang', 'Acts, and never answers.', {}, () => new Promise(() => {}));
  tool('chatter', 'Sends other messages before its answer.', {}, async (_, peer) => {
    await peer.notify({ method: 'notifications/progress', params: { progressToken: "nobody's", progress: 1 } });
    if (options.sessions && !options.json) await peer.send({ method: 'ping' }, z.object({}));
    return says('Done talking');
  });
  tool('hang_up', 'Closes the stream, and leaves its answer to be fetched.', {}, async (_, peer) => {
    peer.hangUp();
    if (first) await once(client, 'back'); // this generation loses an answer that nobody is listening for
    return says('Fetched later');
  });
  tool('route', 'Wants one argument in a header too.', { region: z.string().meta({ 'x-mcp-header': 'Region' }) }, () => says('Routed'));
  return server;
}

function eventStore() {
  const events = [];
  return {
    storeEvent: async (stream, message) => String(events.push({ stream, message })),
    async replayEventsAfter(last, { send }) {
      const { stream } = events[last - 1];
      for (let at = Number(last); at < events.length; at++) {
        if (events[at].stream === stream) await send(String(at + 1), events[at].message);
      }
      setImmediate(() => client.emit('back'));
      return stream;
    },
  };
}

const sessions = new Map();

async function withHandshake(request, response) {
  const id = request.headers['mcp-session-id'];
  if (id && !sessions.has(id)) return response.writeHead(404).end('Session not found');
  let transport = sessions.get(id);
  if (!transport) {
    const kept = {
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (made) => sessions.set(made, transport),
      onsessionclosed: (closed) => sessions.delete(closed),
      eventStore: eventStore(),
      retryInterval: 100,
    };
    transport = new Transport({ enableJsonResponse: options.json, ...(options.sessions ? kept : {}) });
    await shop().connect(transport);
  }
  return transport.handleRequest(request, response);
}

const modern = () => createMcpHandler(shop, { legacy: 'reject', responseMode: options.json ? 'json' : 'sse' });
const handle = options.modern ? require('@modelcontextprotocol/node').toNodeHandler(modern()) : withHandshake;

createServer((request, response) => {
  note({ http: request.method, headers: request.headers });
  if (request.headers.authorization !== `Bearer ${options.token}`) return response.writeHead(401).end('Unauthorized');
  return handle(request, response);
}).listen(options.port, '127.0.0.1');
