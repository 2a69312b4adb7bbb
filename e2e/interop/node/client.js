// The official TypeScript client, driven by the Go tests: one JSON command a
// line on stdin, one JSON reply a line on stdout. When the client wants a
// browser it replies {authorize}, and is sent the URL where the browser ended.
import { createInterface } from "node:readline";

const config = JSON.parse(process.argv[2]);
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const send = (reply) => console.log(JSON.stringify(reply));
async function receive() {
  const { done, value } = await lines.next();
  if (done) process.exit();
  return JSON.parse(value);
}

// What differs between the two major versions.
const sdk = await {
  async 1() {
    const types = await import("@modelcontextprotocol/sdk/types.js");
    return {
      ...(await import("@modelcontextprotocol/sdk/client/index.js")),
      ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      ...(await import("@modelcontextprotocol/sdk/client/sse.js")),
      sampling: types.CreateMessageRequestSchema,
      elicitation: types.ElicitRequestSchema,
      callTool: (client, params, options) => client.callTool(params, undefined, options),
      finishAuth: (transport, query) => transport.finishAuth(query.get("code")),
      protocol: (client) => client.transport.protocolVersion,
    };
  },
  async 2() {
    return {
      ...(await import("@modelcontextprotocol/client")),
      sampling: "sampling/createMessage",
      elicitation: "elicitation/create",
      callTool: (client, params, options) => client.callTool(params, options),
      finishAuth: (transport, query) => transport.finishAuth(query),
      protocol: (client) => client.getNegotiatedProtocolVersion(),
    };
  },
}[config.major]();

const saved = {};
const authProvider = {
  redirectUrl: config.redirect,
  clientMetadata: {
    client_name: "TypeScript client",
    application_type: "native",
    redirect_uris: [config.redirect],
    grant_types: ["authorization_code", "refresh_token"],
    response_types: ["code"],
    token_endpoint_auth_method: "none",
  },
  state: () => crypto.randomUUID(),
  redirectToAuthorization: (url) => void (saved.authorize = url),
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => saved[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (saved[name] = value);
}

let client, transport, progress;

const commands = {
  async connect() {
    const Transport = config.sse ? sdk.SSEClientTransport : sdk.StreamableHTTPClientTransport;
    transport = new Transport(new URL(config.endpoint), { authProvider });
    client = new sdk.Client(
      { name: "interop", version: "1.0.0" },
      {
        capabilities: { sampling: {}, elicitation: { form: {} } },
        ...(config.stateless && { versionNegotiation: { mode: { pin: "2026-07-28" } } }),
      },
    );
    client.setRequestHandler(sdk.sampling, () => ({
      model: "none",
      role: "assistant",
      content: { type: "text", text: config.sampled },
    }));
    client.setRequestHandler(sdk.elicitation, ({ params }) => ({
      action: "accept",
      content: { [params.requestedSchema.required[0]]: config.elicited },
    }));
    await client.connect(transport);

    // Counted here because the client drops progress that arrives in one read with the result.
    const deliver = transport.onmessage;
    transport.onmessage = (message, extra) => {
      if (message.method === "notifications/progress") progress++;
      deliver(message, extra);
    };
    return { protocol: sdk.protocol(client) };
  },
  async list() {
    return { tools: (await client.listTools()).tools.map((tool) => tool.name) };
  },
  async call({ tool, args }) {
    progress = 0;
    const result = await sdk.callTool(client, { name: tool, arguments: args }, { onprogress() {} });
    const text = result.content.map((part) => part.text ?? "").join("");
    return result.isError ? { error: text } : { text, progress };
  },
};

// Runs a command, and once more after a sign-in if the client asked for one.
async function run(command) {
  try {
    return await commands[command.do](command);
  } catch (error) {
    if (!saved.authorize) throw error;
    send({ authorize: saved.authorize });
    delete saved.authorize;
    await sdk.finishAuth(transport, new URL((await receive()).callback).searchParams);
    return await commands[command.do](command);
  }
}

for (;;) {
  send(await run(await receive()).catch((error) => ({ error: String(error) })));
}
