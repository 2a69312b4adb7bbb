// oidc-provider, in memory. Its interaction page approves one user at once.
// The argument is issuerConfig as JSON.
import { createServer } from "node:http";
import Provider from "oidc-provider";

const config = JSON.parse(process.argv[2]);
const accountId = "ada";
const confidential = { client_secret: config.secret, redirect_uris: [], response_types: [] };

const provider = new Provider(config.url, {
  jwks: { keys: config.keys },
  cookies: { keys: [crypto.randomUUID()] },
  scopes: ["openid", "offline_access", ...config.scopes],
  clients: [
    { ...confidential, client_id: "gateway", grant_types: [] },
    { ...confidential, client_id: "robot", grant_types: ["client_credentials"] },
  ],
  findAccount: () => ({ accountId, claims: () => ({ sub: accountId }) }),
  extraTokenClaims: (_, token) => (token.accountId ? { email: config.email } : undefined),
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  // A client's listening stream and its call may both refresh at once.
  rotateRefreshToken: false,
  ttl: {
    AccessToken: (ctx) => (ctx.oidc.params.grant_type === "authorization_code" ? config.firstLifetime : 3600),
  },
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    clientCredentials: { enabled: true },
    revocation: { enabled: true },
    introspection: { enabled: true, allowedPolicy: (_, client) => client.clientId === "gateway" },
    resourceIndicators: {
      enabled: true,
      // The Go SDK does not repeat the resource when it refreshes.
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({
        scope: config.scopes.join(" "),
        accessTokenFormat: config.opaque ? "opaque" : "jwt",
      }),
    },
  },
});

async function approve(req, res) {
  const { params } = await provider.interactionDetails(req, res);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(params.resource, params.scope);
  await provider.interactionFinished(req, res, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const handle = provider.callback();
createServer((req, res) => (req.url.startsWith("/interaction/") ? approve : handle)(req, res))
  .listen(config.port, "127.0.0.1");
