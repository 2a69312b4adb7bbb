// Better Auth with its OAuth provider plugin, in memory. Its sign-in and
// consent pages approve one user at once. The argument is issuerConfig as JSON.
import { createServer } from "node:http";
import { oauthProvider } from "@better-auth/oauth-provider";
import { betterAuth } from "better-auth";
import { memoryAdapter } from "better-auth/adapters/memory";
import { getAuthTables } from "better-auth/db";
import { fromNodeHeaders, toNodeHandler } from "better-auth/node";
import { jwt } from "better-auth/plugins";

const config = JSON.parse(process.argv[2]);
const { origin, pathname } = new URL(config.url);
const user = { name: "Ada", email: config.email, password: crypto.randomUUID() };

const provider = oauthProvider({
  loginPage: "/sign-in",
  consentPage: "/consent",
  scopes: ["openid", "offline_access", ...config.scopes],
  resources: [config.resource],
  clientRegistrationDefaultResources: [config.resource],
  allowDynamicClientRegistration: true,
  allowUnauthenticatedClientRegistration: true,
  accessTokenExpiresIn: config.firstLifetime,
  // A client's listening stream and its call may both refresh at once.
  refreshTokenReuseInterval: 60,
  customAccessTokenClaims: ({ user }) => ({ email: user.email }),
});
const options = {
  baseURL: origin,
  secret: crypto.randomUUID(),
  emailAndPassword: { enabled: true },
  telemetry: { enabled: false },
  plugins: [jwt(), provider],
};
const tables = Object.values(getAuthTables(options)).map((table) => [table.modelName, []]);
const auth = betterAuth({ ...options, database: memoryAdapter(Object.fromEntries(tables)) });
await auth.api.signUpEmail({ body: user });

// Does what a page's script would do, and sends the browser where the answer says.
async function submit(req, res, path, fields) {
  const headers = fromNodeHeaders(req.headers);
  headers.set("Origin", origin);
  headers.set("Accept", "application/json");
  headers.set("Content-Type", "application/json");
  const body = JSON.stringify({ ...fields, oauth_query: new URL(req.url, origin).search.slice(1) });
  const answer = await auth.handler(new Request(config.url + path, { method: "POST", headers, body }));
  if (!answer.ok) return res.writeHead(answer.status).end(await answer.text());
  res.writeHead(303, { Location: (await answer.json()).url, "Set-Cookie": answer.headers.getSetCookie() }).end();
}

const handle = toNodeHandler(auth);
createServer(async (req, res) => {
  const path = new URL(req.url, origin).pathname;
  if (path === "/sign-in") return submit(req, res, "/sign-in/email", user);
  if (path === "/consent") return submit(req, res, "/oauth2/consent", { accept: true });
  await handle(req, res);
  if (path === `${pathname}/oauth2/token`) provider.options.accessTokenExpiresIn = 3600;
}).listen(config.port, "127.0.0.1");
