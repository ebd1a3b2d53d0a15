// The client that the conformance suite starts. It hands the scenario's address to the test, and ends when that is done.
const [test, url] = process.argv.slice(2);
fetch(test, { method: 'POST', body: JSON.stringify({ url, ...JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT || '{}') }) });
